package e2bapi

import (
	"net/http"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
)

// E2B's metadata is that of a file's own which has this prefix.
const metadataPrefix = "e2b."

func metadataOf(info schema.FileInfo) map[string]string {
	if info.Metadata == nil {
		return nil
	}
	found := map[string]string{}
	for key, value := range *info.Metadata {
		if name, ok := strings.CutPrefix(key, metadataPrefix); ok {
			found[name] = value
		}
	}
	return found
}

func readMetadata(header http.Header) (schema.FileOptions, error) {
	with := schema.FileOptions{Metadata: schema.FileMetadata{}}
	for name := range header {
		if key, ok := strings.CutPrefix(strings.ToLower(name), "x-metadata-"); ok {
			with.Metadata[metadataPrefix+key] = header.Get(name)
		}
	}
	return with, with.Validate()
}

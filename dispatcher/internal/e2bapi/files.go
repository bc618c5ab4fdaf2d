package e2bapi

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strings"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/schema"
)

// formEscapes undoes what HTML's rules do to a file's name in a form.
var formEscapes = strings.NewReplacer("%22", `"`, "%0A", "\n", "%0D", "\r")

// written describes an uploaded file.
type written struct {
	Name     string            `json:"name"`
	Type     string            `json:"type"`
	Path     string            `json:"path"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

// countingWriter tells whether an answer has begun.
type countingWriter struct {
	io.Writer
	count int
}

func (c *countingWriter) Write(p []byte) (int, error) {
	c.count += len(p)
	return c.Writer.Write(p)
}

func download(w http.ResponseWriter, r *http.Request, box sandbox) error {
	doorhttp.SetContent(w, "application/octet-stream", 0) // A signed link has the console's origin.
	body := &countingWriter{Writer: w}
	err := read(r.Context(), box, resolve(r.URL.Query().Get("path")), body)
	if err != nil && body.count > 0 {
		// Only a broken connection tells the caller that it has part of the file.
		panic(http.ErrAbortHandler)
	}
	return err
}

// read has a program read what is under /proc, which file calls do not reach.
func read(ctx context.Context, box sandbox, name string, to io.Writer) error {
	if !strings.HasPrefix(path.Clean(name), "/proc/") {
		return box.Read(ctx, name, 0, -1, to)
	}
	result, err := box.Exec(ctx, schema.Request{Command: []string{"cat", name}, User: box.user, Limits: schema.Limits{TimeoutMS: killTimeout.Milliseconds()}}, nil)
	switch {
	case err != nil:
		return err
	case result.Status != schema.StatusOK:
		return schema.Errorf(schema.CodeNotFound, "%q cannot be read: %s", name, cmp.Or(strings.TrimSpace(result.Stderr), string(result.Status)))
	case result.StdoutDroppedBytes > 0:
		return invalid("%q is longer than limits.output_bytes; copy it out of /proc first", name)
	case result.StdoutBytes != nil:
		_, err = to.Write(result.StdoutBytes)
	default:
		_, err = io.WriteString(to, result.Stdout)
	}
	return err
}

// upload takes one file as the body, or any number as a form.
func upload(w http.ResponseWriter, r *http.Request, box sandbox) (err error) {
	var body io.Reader = r.Body
	if r.Header.Get("Content-Encoding") == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			return invalid("the body is not gzip, as its Content-Encoding says: %v", err)
		}
	}
	with, err := readMetadata(r.Header)
	if err != nil {
		return err
	}
	name := r.URL.Query().Get("path")
	files := []written{}
	if kind, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind == "multipart/form-data" {
		files, err = writeForm(r.Context(), box, name, with, multipart.NewReader(body, params["boundary"]))
	} else {
		files, err = write(r.Context(), box, name, with, body, files)
	}
	if err != nil {
		return err
	}
	return doorhttp.WriteJSON(w, http.StatusOK, files)
}

func writeForm(ctx context.Context, box sandbox, name string, with schema.FileOptions, form *multipart.Reader) ([]written, error) {
	files := []written{}
	for {
		part, err := form.NextRawPart()
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		if err != nil {
			return nil, invalid("the form cannot be read: %v", err)
		}
		// Part.FileName would drop the folders.
		_, params, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		if files, err = write(ctx, box, cmp.Or(name, formEscapes.Replace(params["filename"])), with, part, files); err != nil {
			return nil, err
		}
	}
}

// write stores one file and appends its description to files.
func write(ctx context.Context, box sandbox, name string, with schema.FileOptions, content io.Reader, files []written) ([]written, error) {
	if name == "" {
		return nil, invalid("name the file in the path parameter")
	}
	info, err := box.WriteWith(ctx, resolve(name), with, content)
	return append(files, written{Name: info.Name, Type: "file", Path: info.Path, Metadata: metadataOf(info)}), err
}

package httpapi

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func TestOpenAPIHasExactlyTheRoutes(t *testing.T) {
	text, err := os.ReadFile("../../../docs/openapi.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var doc struct {
		Paths map[string]map[string]any
	}
	if err := yaml.Unmarshal(text, &doc); err != nil {
		t.Fatal(err)
	}
	// Each map says whether an operation needs no key.
	documented, served := map[string]bool{}, map[string]bool{}
	for path, item := range doc.Paths {
		for method, value := range item {
			if operation, ok := value.(map[string]any); ok {
				documented[strings.ToUpper(method)+" "+path] = operation["security"] != nil
			}
		}
	}
	for pattern, route := range routes() {
		for method := range route.methods {
			served[method+" "+strings.ReplaceAll(pattern, "...", "")] = route.public
		}
	}
	if !maps.Equal(documented, served) {
		t.Errorf("documented %v\nserved %v", slices.Sorted(maps.Keys(documented)), slices.Sorted(maps.Keys(served)))
	}
}

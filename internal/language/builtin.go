package language

import (
	"embed"
	"io/fs"
	"maps"
	"path"
	"sync"

	"github.com/hashicorp/hcl/v2/hclsimple"

	"github.com/sandfleet/sandfleet/schema"
)

// builtin has NAME.hcl for each language, and its Files in the folder NAME.
//
//go:embed builtin
var builtin embed.FS

// Set holds languages by name.
type Set map[schema.Language]Definition

// Builtin returns the languages that Sandfleet knows. Nobody may change them.
var Builtin = sync.OnceValue(func() Set {
	all := Set{}
	for _, name := range schema.Languages() {
		dir := "builtin/" + string(name)
		text, _ := builtin.ReadFile(dir + ".hcl")
		var file struct {
			Language Definition `hcl:"language,block"`
		}
		if err := hclsimple.Decode(dir+".hcl", text, nil, &file); err != nil {
			panic(err) // A test loads them all.
		}
		kit, _ := fs.Glob(builtin, dir+"/*")
		file.Language.Files = map[string]string{}
		for _, member := range kit {
			content, _ := builtin.ReadFile(member)
			file.Language.Files[path.Base(member)] = string(content)
		}
		all[name] = file.Language
	}
	return all
})

// With returns the built-in languages and an image's own, which win.
func With(own Set) Set {
	all := maps.Clone(Builtin())
	for name, definition := range own {
		definition.Name = string(name)
		all[name] = definition
	}
	return all
}

package vmimages

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/internal/language"
	"github.com/sandfleet/sandfleet/schema"
)

// Language defines a language that Sandfleet does not know, or replaces one that it does.
type Language = language.Definition

// LanguageLabel and a name make the OCI label in which an image defines a Language, as JSON.
const LanguageLabel = "sandfleet.language."

// These bound the search for an image's languages.
const mostOwnLanguages, mostSearchedFolders = 32, 64

// ownLanguages returns nil for an image that defines none.
func ownLanguages(labels map[string]string) (own language.Set, err error) {
	for label, text := range labels {
		name, is := strings.CutPrefix(label, LanguageLabel)
		if !is {
			continue
		}
		if len(own) == mostOwnLanguages {
			return nil, fmt.Errorf("an image may define %d languages", mostOwnLanguages)
		}
		definition, decoder := Language{Name: name}, json.NewDecoder(strings.NewReader(text))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&definition); err != nil {
			return nil, fmt.Errorf("the label %.80q does not hold a language in JSON: %w", label, err)
		}
		if err := definition.Check(); err != nil {
			return nil, err
		}
		if own == nil {
			own = language.Set{}
		}
		own[schema.Language(name)] = definition
	}
	return own, nil
}

func languageLabels(own language.Set) map[string]string {
	labels := map[string]string{}
	for name, definition := range own {
		encoded, _ := json.Marshal(definition) // plain data always encodes
		labels[LanguageLabel+string(name)] = string(encoded)
	}
	return labels
}

// findLanguages looks for each language's command as the image's own shell would.
func findLanguages(tree Files, env []string, own language.Set) map[schema.Language]string {
	search := defaultPath
	for _, setting := range env {
		if value, ok := strings.CutPrefix(setting, "PATH="); ok {
			folders := strings.SplitN(value, ":", mostSearchedFolders+1)
			search = strings.Join(folders[:min(len(folders), mostSearchedFolders)], ":") + ":" + defaultPath
		}
	}
	found := map[schema.Language]string{}
	for name, definition := range language.With(own) {
		if file := lookPath(tree, search, definition.Detect); file != "" {
			found[name] = file
		}
	}
	return found
}

func lookPath(tree Files, search string, commands []string) string {
	for _, command := range commands {
		if path.IsAbs(command) && tree.Executable(command) {
			return command
		}
		for dir := range strings.SplitSeq(search, ":") {
			if file := path.Join(dir, command); path.IsAbs(file) && tree.Executable(file) {
				return file
			}
		}
	}
	return ""
}

// warmNames identifies the warm-ups of those languages that an image has.
func warmNames(m Manifest) (names []string) {
	all := language.With(m.Definitions)
	for _, name := range slices.Sorted(maps.Keys(m.Languages)) {
		if folder := all[name].WarmName(); folder != "" {
			names = append(names, folder)
		}
	}
	return names
}

// warmUp runs in c the warm-up of each language that has not had it. A built-in one may
// not suit a toolchain of another version, which then compiles cold unless all must work.
func (s *Store) warmUp(ctx context.Context, c chroot, m Manifest, allMustWork bool) error {
	const once = `[ ! -e "$WARM" ] || exit 0; mkdir -p "$WARM"; "$@" || { rm -rf "$WARM"; exit 1; }`
	all := language.With(m.Definitions)
	for _, name := range slices.Sorted(maps.Keys(m.Languages)) {
		definition := all[name]
		if definition.WarmName() == "" || m.Languages[definition.Like] != "" {
			continue
		}
		var err error
		for file, text := range definition.Kit() {
			err = errors.Join(err, c.lend(file, strings.NewReader(text), 0o644))
		}
		if err != nil {
			return err
		}
		s.sayf("Warming up %s", name)
		command := definition.WarmCommand(m.Languages[name], path.Join(language.WarmRoot, definition.WarmName()), "/tmp")
		env := slices.Concat([]string{"PATH=" + defaultPath}, m.Env, []string{"HOME=/tmp", "LANG=C.UTF-8"}, command.Settings())
		err = c.run(ctx, "the warm-up of "+string(name), env, append([]string{"/bin/sh", "-ec", once, "sh"}, command.Args...)...)
		if err != nil && (allMustWork || m.Definitions[name].Warm != "" || ctx.Err() != nil) {
			return err
		} else if err != nil {
			s.sayf("The image will compile %s cold: %v", name, err)
		}
	}
	return nil
}

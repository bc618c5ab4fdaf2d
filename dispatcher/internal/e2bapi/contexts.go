package e2bapi

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
)

// The context that has no name has two ids, since one of E2B's has a single language.
const defaultContext, defaultJavaScript = "default", "default-javascript"

var otherNames = map[string]schema.Language{"": schema.Python, "js": schema.JavaScript, "ts": schema.TypeScript}

func parseLanguage(name string) (schema.Language, error) {
	name = strings.ToLower(name)
	language := cmp.Or(otherNames[name], schema.Language(name))
	if !language.Known() {
		return "", unsupported("the language " + strconv.Quote(name))
	}
	return language, nil
}

type codeContext struct {
	ID       string `json:"id"`
	Language string `json:"language"`
	Dir      string `json:"cwd"`
}

func newCodeContext(c session.Context) codeContext {
	return codeContext{ID: cmp.Or(c.Name, defaultContext), Language: string(cmp.Or(c.Language, schema.Python)), Dir: resolve(c.Dir)}
}

// findContext keeps a wrong id from making a new, empty context.
func findContext(ctx context.Context, box sandbox, id string) (session.Context, error) {
	switch id {
	case defaultContext:
		return session.Context{}, nil
	case defaultJavaScript:
		return session.Context{Language: schema.JavaScript}, nil
	}
	all, err := box.Contexts(ctx)
	if err != nil {
		return session.Context{}, err
	}
	i := slices.IndexFunc(all, func(c session.Context) bool { return c.Name == id })
	if i < 0 {
		return session.Context{}, schema.Errorf(schema.CodeNotFound, "the context %q was not found in this sandbox", id)
	}
	return all[i], nil
}

func createContext(w http.ResponseWriter, r *http.Request, box sandbox) error {
	var call codeContext
	if err := doorhttp.ReadForeignJSON(r, &call); err != nil {
		return err
	}
	language, err := parseLanguage(call.Language)
	if err != nil {
		return err
	}
	// Contexts are listed by name, and E2B's in the order of their making.
	name := strconv.FormatInt(time.Now().UnixMicro(), 36) + strings.ToLower(rand.Text()[:15])
	created := session.Context{Name: name, Language: language, Dir: resolve(call.Dir)}
	if err := box.PutContext(r.Context(), created); err != nil {
		return err
	}
	return doorhttp.WriteJSON(w, http.StatusOK, newCodeContext(created))
}

func listContexts(w http.ResponseWriter, r *http.Request, box sandbox) error {
	all, err := box.Contexts(r.Context())
	if err != nil {
		return err
	}
	list := []codeContext{newCodeContext(session.Context{}), {ID: defaultJavaScript, Language: string(schema.JavaScript), Dir: resolve("")}}
	for _, c := range all {
		if c.Name != "" {
			list = append(list, newCodeContext(c))
		}
	}
	return doorhttp.WriteJSON(w, http.StatusOK, list)
}

func removeContext(_ http.ResponseWriter, r *http.Request, box sandbox) error {
	found, err := findContext(r.Context(), box, r.PathValue("id"))
	if err != nil {
		return err
	}
	return box.DeleteContext(r.Context(), found.Name)
}

func restartContext(_ http.ResponseWriter, r *http.Request, box sandbox) error {
	found, err := findContext(r.Context(), box, r.PathValue("id"))
	if err != nil {
		return err
	}
	if found.Name == "" {
		found.Language = "" // its cells still name their own
	}
	return box.PutContext(r.Context(), found)
}

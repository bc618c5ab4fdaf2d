package queue

import (
	"cmp"
	"fmt"

	"github.com/sandfleet/sandfleet/schema"
)

// LanguageOf returns the language that a request needs of its image, which for a
// command is none.
func LanguageOf(req schema.Request) schema.Language {
	if len(req.Command) > 0 {
		return ""
	}
	return cmp.Or(req.Language, schema.Python)
}

// MissingLanguage is the refusal of code that the pool's image cannot run.
func (p Pool) MissingLanguage(language schema.Language, has schema.LanguageSet) error {
	instead := "use another image, or send a command"
	if list := has.List(); len(list) > 0 {
		instead = fmt.Sprintf("use one of %q, or another image", list)
	}
	return &schema.Error{
		Code: schema.CodeInvalidRequest, Field: "language",
		Message: fmt.Sprintf("language %q is not in the image %q of the %s tier; %s", language, cmp.Or(p.Image, HostImage), p.Tier, instead),
	}
}

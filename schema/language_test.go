package schema_test

import (
	"encoding/json"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
)

func TestAPoolTellsNoLanguagesFromUnknownOnes(t *testing.T) {
	const head = `{"tier":"process","isolation":"","warm":0`
	for _, c := range []struct {
		set                    schema.LanguageSet
		json                   string
		lacksPython, lacksBash bool
	}{
		{schema.LanguageSet{}, `}`, false, false},
		{schema.NewLanguageSet(), `,"languages":[]}`, true, true},
		{schema.NewLanguageSet("ruby", schema.Bash, schema.Bash), `,"languages":["bash","ruby"]}`, true, false},
	} {
		sent, got := schema.Pool{Tier: schema.TierProcess, Languages: c.set}, schema.Pool{}
		data := mustMarshal(t, sent)
		if err := json.Unmarshal(data, &got); err != nil || got != sent || string(data) != head+c.json {
			t.Errorf("%s came back as %+v, %v", data, got, err)
		}
		if got.Languages.Lacks("") != c.lacksPython || got.Languages.Lacks(schema.Bash) != c.lacksBash {
			t.Errorf("%s lacks the wrong languages", data)
		}
	}
}

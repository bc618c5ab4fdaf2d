package workload

import (
	"bytes"
	"encoding/json"
	"strings"
)

// asText returns what FIELD_has searches: a string as it is, and any other
// value as JSON with a space after each comma and colon, whatever spacing and
// escapes the fleet chose.
func asText(raw json.RawMessage) string {
	var text string
	if len(raw) == 0 || raw[0] == '"' && json.Unmarshal(raw, &text) == nil {
		return text
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	return spaced(decoder)
}

// spaced renders the next value of valid JSON, with keys in their order.
func spaced(decoder *json.Decoder) string {
	token, _ := decoder.Token()
	opening, nested := token.(json.Delim)
	if !nested {
		return string(encode(token))
	}
	var items []string
	for decoder.More() {
		item := spaced(decoder)
		if opening == '{' {
			item += ": " + spaced(decoder)
		}
		items = append(items, item)
	}
	token, _ = decoder.Token()
	closing, _ := token.(json.Delim)
	return opening.String() + strings.Join(items, ", ") + closing.String()
}

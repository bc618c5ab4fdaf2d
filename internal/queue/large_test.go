package queue

import "strings"

func bodyOf(size int) Body {
	body, _ := Encode(strings.Repeat("x", size-len("\"\"\n")))
	return body
}

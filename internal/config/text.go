package config

import (
	"bytes"
	"errors"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// DecodeText returns a text file as UTF-8 with LF line ends. The file is UTF-8
// unless a byte order mark says that it is UTF-16.
func DecodeText(raw []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("the file is neither UTF-8 text nor UTF-16 with a byte order mark; save it as UTF-8")
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n")), nil
}

package config

import (
	"bytes"
	"errors"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// DecodeText returns a text file as UTF-8 with LF line ends, whichever editor
// saved it: with a byte order mark, as UTF-16, or with CRLF or CR.
func DecodeText(raw []byte) ([]byte, error) {
	unmarked := transform.Transformer(transform.Nop)
	switch {
	case len(raw) >= 2 && raw[0] != 0 && raw[1] == 0:
		unmarked = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	case len(raw) >= 2 && raw[0] == 0 && raw[1] != 0:
		unmarked = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unmarked), raw)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("the file is not UTF-8 or UTF-16 text; save it as UTF-8")
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n")), nil
}

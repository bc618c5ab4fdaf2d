package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/sandfleet/sandfleet/internal/wire"
)

func printJSON(w io.Writer, v any) error {
	data, err := wire.Marshal(v)
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}

func mebibytes(size int64) string { return fmt.Sprintf("%.1f MiB", float64(size)/(1<<20)) }

// printable quotes text that could otherwise steer a terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

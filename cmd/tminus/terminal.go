package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// printable returns text as it is if a terminal would only show it, and otherwise in
// quotes, with Go's escapes for line breaks, control codes and broken UTF-8.
func printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return text
	}
	return strconv.QuoteToGraphic(text)
}

func isTerminal[Stream any](stream Stream) bool {
	file, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// escapeControls gives JSON escapes to what the encoder lets through and a terminal would
// obey: DEL, the C1 codes, and the marks that change the direction of text.
func escapeControls(encoded string) string {
	return obeyed.ReplaceAllStringFunc(encoded, func(c string) string { return fmt.Sprintf(`\u%04x`, []rune(c)[0]) })
}

var obeyed = regexp.MustCompile(`[\x{7f}-\x{9f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

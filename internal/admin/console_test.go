package admin

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var translation = regexp.MustCompile(`(?m)^  "([^"]*)":\s+"([^"]+)",$`)

func readText(t *testing.T, name string) string {
	t.Helper()
	source, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(source)
}

func TestEveryTextOfTheConsoleIsInChinese(t *testing.T) {
	var (
		call        = regexp.MustCompile(`[^\w.]t\((?:"([^"]*)"|(\w+))`)
		placeholder = regexp.MustCompile(`\{\d\}`)
	)
	placeholders := func(text string) []string {
		return slices.Sorted(slices.Values(placeholder.FindAllString(text, -1)))
	}

	unused := map[string]bool{}
	for _, pair := range translation.FindAllStringSubmatch(readText(t, "console/zh.js"), -1) {
		english, chinese := pair[1], pair[2]
		if unused[english] {
			t.Errorf("%q is translated twice", english)
		}
		if !slices.Equal(placeholders(english), placeholders(chinese)) {
			t.Errorf("%q and %q have different placeholders", english, chinese)
		}
		unused[english] = true
	}

	files, err := fs.Glob(consoleFiles, "console/*.js")
	if err != nil || len(unused) == 0 {
		t.Fatalf("there are %d translations; error %v", len(unused), err)
	}
	for _, name := range slices.DeleteFunc(files, func(name string) bool { return name == "console/language.js" }) {
		for _, use := range call.FindAllStringSubmatch(readText(t, name), -1) {
			if _, translated := unused[use[1]]; !translated {
				t.Errorf("%s: %s is not a text of zh.js", name, use[0])
			}
			unused[use[1]] = false
		}
	}
	for english, is := range unused {
		if is {
			t.Errorf("zh.js has %q, which nothing uses", english)
		}
	}
}

// If the server's words change, their translation is no longer found.
func TestTheServerSaysWhatIsTranslated(t *testing.T) {
	var source strings.Builder
	files := []string{"bulk.go", "edit.go", "exchange.go", "purge.go", "topics.go", "../pending/outlook.go"}
	for _, name := range files {
		source.WriteString(readText(t, name))
	}
	pairs := translation.FindAllStringSubmatch(readText(t, "console/zh-server.js"), -1)
	if len(pairs) == 0 {
		t.Fatal("zh-server.js has no translations")
	}
	for _, pair := range pairs {
		if !strings.Contains(source.String(), pair[1]) {
			t.Errorf("zh-server.js has %q, which the server does not say", pair[1])
		}
	}
}

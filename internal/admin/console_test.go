package admin

import (
	"io/fs"
	"regexp"
	"slices"
	"testing"
)

func TestEveryTextOfTheConsoleIsInChinese(t *testing.T) {
	var (
		call        = regexp.MustCompile(`[^\w.]t\((?:"([^"]*)"|(\w+))`)
		translation = regexp.MustCompile(`(?m)^  "([^"]*)":\s+"([^"]+)",$`)
		placeholder = regexp.MustCompile(`\{\d\}`)
	)
	read := func(name string) string {
		source, err := consoleFiles.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		return string(source)
	}
	placeholders := func(text string) []string {
		return slices.Sorted(slices.Values(placeholder.FindAllString(text, -1)))
	}

	unused := map[string]bool{}
	for _, pair := range translation.FindAllStringSubmatch(read("console/zh.js"), -1) {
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
		for _, use := range call.FindAllStringSubmatch(read(name), -1) {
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

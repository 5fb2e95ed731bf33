package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/tminus-mq/tminus/delay"
)

// readAll returns the files that match patterns, by their paths from here.
func readAll(t *testing.T, patterns ...string) map[string]string {
	texts := map[string]string{}
	for _, pattern := range patterns {
		paths, _ := filepath.Glob("../../" + pattern)
		if len(paths) == 0 {
			t.Fatalf("nothing matches %s", pattern)
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			texts[path] = string(text)
		}
	}
	return texts
}

var (
	flagName = regexp.MustCompile("`--([a-z-]+)`")
	flagRow  = regexp.MustCompile("(?m)^\\| (`--[^|]*) \\| ([^|]*) \\| .*\\|$")
	// asWritten turns the docs' way of writing a default into a flag's.
	asWritten = strings.NewReplacer("`", "", ",000", "000", " hours", "h", " min", "m", " s", "s", " MiB", "MiB",
		" GiB", "GiB", "off", "false")
)

func TestTheFlagTablesAreTrue(t *testing.T) {
	flags, listed := serveCommand().Flags(), map[string]bool{"config": true}
	for page, text := range readAll(t, "docs/configuration.md", "docs/security.md", "docs/embedded.md",
		"docs/operations.md") {
		for _, row := range flagRow.FindAllStringSubmatch(text, -1) {
			defaults := strings.Split(asWritten.Replace(row[2]), ", ")
			for i, name := range flagName.FindAllStringSubmatch(row[1], -1) {
				f, given := flags.Lookup(name[1]), defaults[min(i, len(defaults)-1)]
				if d, err := delay.ParseDuration(given); err == nil && given != "0" {
					given = delay.FormatDuration(d)
				}
				if listed[name[1]] = true; f == nil {
					t.Errorf("%s lists --%s, which serve does not have", page, name[1])
				} else if f.DefValue != "" && f.DefValue != "0" && f.DefValue != given {
					t.Errorf("%s gives --%s the default %q, and it is %q", page, f.Name, given, f.DefValue)
				}
			}
		}
	}
	flags.VisitAll(func(f *pflag.Flag) {
		if !listed[f.Name] {
			t.Errorf("no table lists --%s", f.Name)
		}
	})
}

func TestDeploymentsSetOnlyWhatExists(t *testing.T) {
	flags, variable := serveCommand().Flags(), regexp.MustCompile(`TMINUS_([A-Z_]+)`)
	for file, text := range readAll(t, "deploy/Dockerfile", "deploy/compose.yaml", "deploy/systemd/*",
		"deploy/kubernetes/*") {
		for _, name := range variable.FindAllStringSubmatch(text, -1) {
			if flags.Lookup(strings.ToLower(strings.ReplaceAll(name[1], "_", "-"))) == nil {
				t.Errorf("%s sets %s, which is no setting", file, name[0])
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	link, heading, unwanted := regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`), regexp.MustCompile(`(?m)^#+ (.*)$`),
		regexp.MustCompile(`[^\w -]`)
	for page, text := range readAll(t, "*.md", "docs/*.md") {
		for _, l := range link.FindAllStringSubmatch(text, -1) {
			path := page
			if l[1] != "" {
				path = filepath.Join(filepath.Dir(page), l[1])
			}
			target, err := os.ReadFile(path)
			found := err == nil && l[2] == ""
			for _, h := range heading.FindAllStringSubmatch(string(target), -1) {
				found = found ||
					"#"+strings.ReplaceAll(strings.ToLower(unwanted.ReplaceAllString(h[1], "")), " ", "-") == l[2]
			}
			if !found {
				t.Errorf("%s links to %s%s", page, l[1], l[2])
			}
		}
	}
}

// The integration suite runs the English guide's other examples.
func TestTheGuidesHaveTheCodeThatIsTested(t *testing.T) {
	block, comment := regexp.MustCompile("(?s)```(\\w+)\n(.*?)```"), regexp.MustCompile(` // .*`)
	const english, chinese, tested = "docs/guide.md", "docs/guide.zh-CN.md", "integration/tminustest/guide_test.go"
	texts := readAll(t, english, chinese, tested)
	code := func(file string) string { return comment.ReplaceAllString(texts["../../"+file], "") }

	if !slices.Equal(block.FindAllString(code(english), -1), block.FindAllString(code(chinese), -1)) {
		t.Errorf("the code in %s differs from that in %s", chinese, english)
	}
	var goCode string
	for _, b := range block.FindAllStringSubmatch(code(english), -1) {
		if b[1] == "go" {
			goCode += b[2]
		}
	}
	if goCode == "" || !strings.HasSuffix(code(tested), goCode) {
		t.Errorf("%s must end with the Go code of %s:\n%s", tested, english, goCode)
	}
}

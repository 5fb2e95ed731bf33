package reload_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/internal/reload"
)

func TestAChangeCountsOnceItHasSettledAndParses(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	parse := func(files [][]byte) (*string, error) {
		if string(files[0]) == "broken" {
			return nil, errors.New("line 1: broken")
		}
		return new(string(files[0])), nil
	}
	if _, err := reload.Open("--acl", parse, path); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("opening a missing file: %v", err)
	}
	write := func(text string) {
		err := os.WriteFile(path, []byte(text), 0o600)
		if text == "" {
			err = os.Remove(path)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	write("first")
	value, err := reload.Open("--acl", parse, path)
	if err != nil {
		t.Fatal(err)
	}

	var log bytes.Buffer
	for i, step := range []struct{ file, want string }{
		{"sec", "first"}, {"second", "first"}, {"second", "second"},
		{"broken", "second"}, {"broken", "second"}, {"broken", "second"},
		{"", "second"}, {"", "second"},
		{"third", "second"}, {"third", "third"},
	} {
		write(step.file)
		if value.Poll(slog.New(slog.NewTextHandler(&log, nil))); *value.Get() != step.want {
			t.Fatalf("step %d: got %q, want %q", i, *value.Get(), step.want)
		}
	}
	if strings.Count(log.String(), "line 1: broken") != 1 || strings.Count(log.String(), "no such file") != 1 {
		t.Errorf("each failure should be logged once:\n%s", &log)
	}
}

func TestAnErrorNamesTheFilesThatAreGiven(t *testing.T) {
	broken := func([][]byte) (*string, error) { return nil, errors.New("broken") }
	_, err := reload.Open("--tls", broken, "", "", os.DevNull)
	if want := "--tls " + os.DevNull + ": broken"; fmt.Sprint(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

package server

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

const maxConfigSize = 1 << 20

// Load fills in the flags that the command line left alone: from TMINUS_<FLAG> in
// the environment, or else from the file that --config names.
func Load(fs *pflag.FlagSet, getenv func(string) string) error {
	var err error
	fs.VisitAll(func(f *pflag.Flag) {
		name := "TMINUS_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := strings.TrimSpace(getenv(name)); err == nil && value != "" && !f.Changed && f.Name != "help" {
			if f.Changed, err = true, f.Value.Set(value); err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
	})
	path := fs.Lookup(configFlag).Value.String()
	if err != nil || path == "" {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxConfigSize+1))
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	} else if len(text) > maxConfigSize {
		return fmt.Errorf("--config: %s is larger than 1 MiB, so it is not a file of settings", path)
	}
	if err := applyYAML(fs, text); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func applyYAML(fs *pflag.FlagSet, text []byte) error {
	seen := map[string]int{}
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return errors.New(strings.TrimPrefix(err.Error(), "yaml: "))
		}
		root := document.Content[0]
		if root.Kind != yaml.MappingNode && root.Tag != "!!null" {
			return fmt.Errorf(`line %d: want one setting a line, as "key: value" with a space after the colon`, root.Line)
		}
		for i := 0; i < len(root.Content); i += 2 {
			key := root.Content[i]
			if first := seen[key.Value]; first != 0 {
				return fmt.Errorf("line %d: %s is already set on line %d; keep one", key.Line, key.Value, first)
			}
			seen[key.Value] = key.Line
			if err := applyKey(fs, key.Value, root.Content[i+1]); err != nil {
				return fmt.Errorf("line %d: %w", key.Line, err)
			}
		}
	}
}

func applyKey(fs *pflag.FlagSet, key string, node *yaml.Node) error {
	f := fs.Lookup(key)
	if f == nil || key == configFlag || key == "help" {
		return fmt.Errorf("unknown key %.60q; %s", key, suggest(fs, key))
	}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode && (key == "upstream" || key == "levels") {
		items = node.Content
	}
	values := make([]string, len(items))
	for i, item := range items {
		if item.Kind != yaml.ScalarNode {
			return fmt.Errorf("%s takes a plain value; put it in quotes if it has brackets or braces", key)
		}
		values[i] = item.Value
	}
	// An empty value, as a template leaves one, means the default.
	if value := strings.TrimSpace(strings.Join(values, " ")); !f.Changed && value != "" && node.Tag != "!!null" {
		if err := f.Value.Set(value); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

// suggest recognises a key in another style, such as data_dir or dataDir.
func suggest(fs *pflag.FlagSet, key string) string {
	bare := strings.NewReplacer("-", "", "_", "", ".", "", " ", "")
	advice := `the keys are the flags of "tminus serve --help", without the dashes in front`
	fs.VisitAll(func(f *pflag.Flag) {
		if f.Name != key && strings.EqualFold(bare.Replace(f.Name), bare.Replace(key)) {
			advice = "write it as " + f.Name
		}
	})
	return advice
}

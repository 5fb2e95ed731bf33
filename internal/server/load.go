package server

import (
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/tminus-mq/tminus/internal/flagvalue"
	"github.com/tminus-mq/tminus/internal/reload"
	"github.com/tminus-mq/tminus/internal/yamlfile"
)

const maxConfigSize = 1 << 20

// Load fills in the flags that the command line left alone: from TMINUS_<FLAG> in
// the environment, or else from the file that --config names.
func Load(fs *pflag.FlagSet, lookupEnv func(string) (string, bool)) error {
	var err error
	fs.VisitAll(func(f *pflag.Flag) {
		if err == nil && f.Name != "help" {
			err = fillFromEnvironment(f, lookupEnv)
		}
	})
	path := fs.Lookup(configFlag).Value.String()
	if err != nil || path == "" {
		return err
	}
	text, err := reload.ReadFile(path, maxConfigSize)
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	if err := yamlfile.Settings(text,
		func(key string, value *yaml.Node) error { return applyKey(fs, key, value) }); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func fillFromEnvironment(f *pflag.Flag, lookupEnv func(string) (string, bool)) error {
	for _, name := range flagvalue.Names(f) {
		variable := flagvalue.Variable(name)
		value, ok := lookupEnv(variable)
		if !ok {
			continue
		}
		if err := fill(f, value); err != nil {
			return fmt.Errorf("%s: %w", variable, err)
		}
	}
	return nil
}

// othersVariable matches the NAME=VALUE of what is not meant for the server.
var othersVariable = regexp.MustCompile(`^TMINUS_(` +
	`([A-Z]+_)?(ACCESS|SECRET)_KEY=|NAMESRV=` + // the other commands'
	`|(\w+_)?(SERVICE_(HOST|PORT)|PORT=tcp://|PORT_\d+_TCP))`) // what Kubernetes sets for a Service named tminus

// WarnOfUnknownVariables logs each TMINUS_ variable of environ that nothing reads. It
// leaves the value out, which may be a secret.
func WarnOfUnknownVariables(fs *pflag.FlagSet, environ []string, log *slog.Logger) {
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		if !strings.HasPrefix(name, flagvalue.VariablePrefix) || othersVariable.MatchString(entry) {
			continue
		}
		known, advice := false, `the variables are TMINUS_<FLAG> for the flags of "tminus serve --help"`
		fs.VisitAll(func(f *pflag.Flag) {
			for _, flag := range flagvalue.Names(f) {
				if variable := flagvalue.Variable(flag); sameWords(variable, name) {
					known = known || variable == name
					advice = "write it as " + flagvalue.Variable(f.Name)
				}
			}
		})
		if !known {
			log.Warn("ignoring an unknown environment variable", "variable", name, "advice", advice)
		}
	}
}

func applyKey(fs *pflag.FlagSet, key string, node *yaml.Node) error {
	f := fs.Lookup(key)
	if f == nil || key == configFlag || key == "help" {
		// Up to a colon only: what follows one that lacks its space may be a secret.
		return fmt.Errorf("unknown key %.60q; %s", strings.SplitN(key, ":", 2)[0], suggest(fs, key))
	}
	value, err := yamlfile.Text(node)
	if key == "upstream" || key == "levels" {
		value = ""
		err = yamlfile.Texts(node, func(text string) error {
			value += " " + text
			return nil
		})
		if err != nil {
			return err
		}
	}
	if err == nil {
		err = fill(f, value)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

// fill sets a flag that nothing stronger has set. An empty value, as a template leaves
// one, means the default, unless that is another server altogether.
func fill(f *pflag.Flag, value string) error {
	switch value = strings.TrimSpace(value); {
	case f.Changed:
	case value != "":
		f.Changed = true
		return f.Value.Set(value)
	case slices.Contains([]string{"upstream", "redis", "acl", "tls-cert", "tls-client-ca"}, f.Name):
		return errors.New("it is empty; give it a value, or remove it to do without")
	}
	return nil
}

var bare = strings.NewReplacer("-", "", "_", "", ".", "", " ", "")

func sameWords(a, b string) bool { return strings.EqualFold(bare.Replace(a), bare.Replace(b)) }

// suggest recognises a key in another style, such as data_dir or dataDir.
func suggest(fs *pflag.FlagSet, key string) string {
	advice := `the keys are the flags of "tminus serve --help", without the dashes in front`
	fs.VisitAll(func(f *pflag.Flag) {
		if f.Name != key && sameWords(f.Name, key) {
			advice = "write it as " + f.Name
		}
	})
	return advice
}

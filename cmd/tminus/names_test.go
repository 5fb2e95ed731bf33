package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tminus-mq/tminus/integration/tminustest"
	"github.com/tminus-mq/tminus/internal/flagvalue"
	"github.com/tminus-mq/tminus/internal/server"
)

func TestFormerNamesOfFlagsStillWork(t *testing.T) {
	for _, args := range []string{"check --patience", "bench --patience", "bridge verify --wait", "bridge run --wait"} {
		cmd, rest, err := rootCommand().Find(append(strings.Fields(args), "7s"))
		if err == nil {
			err = cmd.ParseFlags(rest)
		}
		if err != nil || cmd.Flag("timeout").Value.String() != "7s" {
			t.Errorf("%s 7s did not set --timeout: %v", args, err)
		}
	}
}

func TestFormerNamesOfSettingsStillWork(t *testing.T) {
	config := filepath.Join(t.TempDir(), "tminus.yml")
	if err := os.WriteFile(config, []byte("upstream-ca: file\nupstream-cert: file\nupstream-key: file\n"),
		0o600); err != nil {
		t.Fatal(err)
	}
	environment := map[string]string{"TMINUS_UPSTREAM_CERT": "variable", "TMINUS_UPSTREAM_TLS_KEY": "variable"}
	fs := serveCommand().Flags()
	if err := fs.Parse([]string{"--config", config, "--upstream-key", "flag"}); err != nil {
		t.Fatal(err)
	}
	if err := server.Load(fs, func(name string) (string, bool) {
		return environment[name], environment[name] != ""
	}); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"upstream-tls-ca": "file", "upstream-tls-cert": "variable", "upstream-tls-key": "flag",
	} {
		if got := fs.Lookup(name).Value.String(); got != want {
			t.Errorf("--%s comes from the %q, want the %s", name, got, want)
		}
	}
}

func TestSendAndConsumeReadTheNameServerFromTheEnvironment(t *testing.T) {
	s := tminustest.Start(t)
	t.Setenv("TMINUS_NAMESRV", s.Addr())
	tminus(t, "", "send", "--topic", "orders", "hello").expect(t, 0)
	tminus(t, "", "consume", "--topic", "orders", "--from-start", "--count", "1", "--timeout", "30s").expect(t, 0,
		"hello")

	t.Setenv("TMINUS_NAMESRV", "no port")
	tminus(t, "", "send", "--topic", "orders", "hello").expect(t, exitMisused, "TMINUS_NAMESRV")
	tminus(t, "", "send", "--namesrv", s.Addr(), "--topic", "orders", "hello").expect(t, 0)
}

// A shell that is set up for a server must not change what a client does. Each flag's help names its variable.
func TestClientsReadNoVariableOfTheServers(t *testing.T) {
	var servers []string
	serveCommand().Flags().VisitAll(func(f *pflag.Flag) {
		for _, name := range flagvalue.Names(f) {
			servers = append(servers, flagvalue.Variable(name))
		}
	})
	variable := regexp.MustCompile(`TMINUS_[A-Z_]+`)
	var shared []string
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		for _, name := range variable.FindAllString(cmd.LocalFlags().FlagUsages(), -1) {
			if cmd.Name() != "serve" && slices.Contains(servers, name) {
				shared = append(shared, name)
			}
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(rootCommand())
	slices.Sort(shared)
	if got := strings.Join(slices.Compact(shared), " "); got != "TMINUS_ADMIN TMINUS_ADMIN_TOKEN" {
		t.Errorf("clients share these variables with serve: %s", got)
	}
}

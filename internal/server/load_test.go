package server_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/spf13/pflag"

	"github.com/tminus-mq/tminus/internal/server"
)

func load(t *testing.T, file string, env map[string]string, args ...string) (server.Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tminus.yml")
	must(t, os.WriteFile(path, []byte(file), 0o600))
	cfg, fs := server.DefaultConfig(), pflag.NewFlagSet("", pflag.ContinueOnError)
	cfg.Flags(fs)
	must(t, fs.Parse(append(args, "--config", path)))
	err := server.Load(fs, func(name string) (string, bool) { value, ok := env[name]; return value, ok })
	if err != nil {
		return cfg, err
	}
	return cfg, cfg.Validate()
}

func TestFlagsWinThenTheEnvironment(t *testing.T) {
	cfg, err := load(t, "max-delay: 1d\nreroute-after: 1s\ndata-dir: /file\n",
		map[string]string{"TMINUS_MAX_DELAY": "2d", "TMINUS_REROUTE_AFTER": "2s", "TMINUS_DATA_DIR": ""},
		"--max-delay=3d")
	must(t, err)
	equal(t, "settings", fmt.Sprint(cfg.MaxDelay, cfg.RerouteAfter, cfg.DataDir),
		fmt.Sprint(72*time.Hour, 2*time.Second, "/file"))
}

func TestAnUnknownVariableGetsAWarning(t *testing.T) {
	cfg, fs := server.DefaultConfig(), pflag.NewFlagSet("", pflag.ContinueOnError)
	cfg.Flags(fs)
	warnings := func(environ ...string) string {
		var log logBuffer
		server.WarnOfUnknownVariables(fs, environ, slog.New(slog.NewTextHandler(&log, nil)))
		return log.String()
	}
	equal(t, "warnings of what is no typo",
		warnings("PATH=/bin", "TMINUS_REDIS_WAIT=1", "TMINUS_CONFIG=a", "TMINUS_ACCESS_KEY=a",
			"TMINUS_FROM_SECRET_KEY=a",
			"TMINUS_SERVICE_HOST=a", "TMINUS_PORT=tcp://a:1", "TMINUS_REDIS_PORT_6379_TCP_ADDR=a"), "")
	for name, advice := range map[string]string{
		"TMINUS_REDDIS": "tminus serve --help", "TMINUS_PORT": "tminus serve --help",
		"TMINUS_BIND":    "tminus serve --help",
		"TMINUS_DATADIR": "write it as TMINUS_DATA_DIR", "TMINUS_admin_token": "write it as TMINUS_ADMIN_TOKEN",
	} {
		got := warnings(name + "=hunter2")
		contains(t, got, "level=WARN", "variable="+name+" ", advice)
		equal(t, "the value is logged", strings.Contains(got, "hunter2"), false)
	}
}

func inUTF16(s string) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + s)) {
		b = append(b, byte(unit), byte(unit>>8))
	}
	return string(b)
}

func TestAConfigFileAsPeopleSaveIt(t *testing.T) {
	const clean = "upstream: a:1;b:2\nlevels: 1s 5m\nmax-topics: 7\nauto-create: false\nbroker-ports: 0\n" +
		"retain-bytes: 1GiB\n"
	want, err := load(t, clean, nil)
	must(t, err)
	equal(t, "the clean file",
		fmt.Sprint(want.Upstream, want.Levels, want.Broker.MaxTopics, want.Broker.AutoCreate, want.BrokerPorts),
		"[a:1 b:2] 1s 5m 7 false 0")
	for name, file := range map[string]string{
		"CRLF and a byte-order mark": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":                     inUTF16(clean),
		"comments and markers": "# 配置\n---\n" + strings.ReplaceAll(clean, "\n", "   # why\n\n") +
			"admin-token:\nadvertise: ~\n---\n",
		"quotes and other spellings": "upstream: 'http://a:1/, b:2;'\nlevels: \"1s  5m \"\nmax-topics: \"7\"\n" +
			"auto-create: No\nbroker-ports: '0'\nretain-bytes: 1024 MiB",
		"lists": "upstream:\n  - a:1\n  - b:2\nlevels: [1s, 5m]\nmax-topics: 7\n" +
			"auto-create: off\nbroker-ports: 0\nretain-bytes: 1073741824\n",
		"JSON": `{"upstream":["a:1","b:2"],"levels":"1s ` +
			`5m","max-topics":7,"auto-create":false,"broker-ports":0,"retain-bytes":"1GiB"}`,
	} {
		got, err := load(t, file, nil)
		must(t, err)
		equal(t, name, got, want)
	}
}

func TestABadConfigFileNamesItsLine(t *testing.T) {
	for file, want := range map[string]string{
		"listen: :1\nupstrem: a:1":           `line 2: unknown key "upstrem"`,
		"\ndata_dir: x":                      `line 2: unknown key "data_dir"; write it as data-dir`,
		"listen: :1\nlisten: :2":             "line 2: listen is already set on line 1",
		"\n\nlevels: 1s 5":                   `line 3: levels: level 2 is "5"`,
		"max-delay: 40":                      `line 1: max-delay: "40" is not a duration`,
		"upstream: a":                        `"a" is not a name server's address`,
		"listen: :1\nacl:":                   "line 2: acl: it is empty",
		"listen: 9876":                       "write host:port",
		"retain-bytes: 1,5GB":                "is not a size",
		"listen=127.0.0.1:9876":              `line 1: want one setting a line`,
		"listen: :1\n\tadopt: true":          "line 2",
		"admin:\n  token: x":                 "line 1: admin: want a plain value",
		"admin: 0.0.0.0:9880":                "set --admin-token",
		"test-clock: on\ndelay-mode: level":  "use exact",
		"upstream: a:1\nadvertise: host:123": "give the host alone",
		strings.Repeat("#", 1<<20+1):         "larger than 1 MiB",
	} {
		_, err := load(t, file, nil)
		contains(t, fmt.Sprint(err), want)
	}
	_, err := load(t, "", map[string]string{"TMINUS_REDIS": ""})
	contains(t, fmt.Sprint(err), "TMINUS_REDIS: it is empty")
	_, err = load(t, "", map[string]string{"TMINUS_DELAY_MODE": "fast"})
	contains(t, fmt.Sprint(err), `TMINUS_DELAY_MODE: "fast" is not a delay mode`)
}

// FuzzSettings gives one text to every flag's parser. What a flag accepts, it must accept as it prints it.
func FuzzSettings(f *testing.F) {
	for _, seed := range []string{
		"http://a:1;b:2", "19911-20310", "[::1]:9876", "1.5GB", "1d", "yes", "add=MQ_INST_1_a",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		cfg, fs := server.DefaultConfig(), pflag.NewFlagSet("", pflag.ContinueOnError)
		cfg.Flags(fs)
		fs.VisitAll(func(flag *pflag.Flag) {
			if flag.Value.Set(text) == nil && flag.Value.Type() != "size" { // sizes print rounded
				if printed := flag.Value.String(); flag.Value.Set(printed) != nil {
					t.Errorf("--%s took %q, and refuses it as %q", flag.Name, text, printed)
				}
			}
		})
	})
}

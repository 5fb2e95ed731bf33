package main

import (
	"bufio"
	"encoding/json"
	"flag"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tminus-mq/tminus/integration/tminustest"
	"github.com/tminus-mq/tminus/internal/flagvalue"
)

const releasedNames = "testdata/released.txt"

var release = flag.Bool("release", false, "add the present names to "+releasedNames)

// Programs that were written against a release must keep working. Flags are also the keys of the config file.
func TestReleasedNamesStillExist(t *testing.T) {
	t.Parallel()
	s := tminustest.Start(t)
	tminus(t, "", "send", "--namesrv", s.Addr(), "--topic", "orders", "plain").expect(t, 0)
	present := slices.Concat(goNames(t), flagNames(rootCommand()), routeNames(t, s),
		metricNames(t, s.AdminURL()+"/metrics"), metricNames(t, startBridge(t, s)))

	text, err := os.ReadFile(releasedNames)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		if name := strings.TrimSpace(line); !slices.Contains(present, name) {
			t.Errorf("this was released, and is gone or has changed: %s", name)
		}
	}
	if *release && !t.Failed() {
		slices.Sort(present)
		if err := os.WriteFile(releasedNames, []byte(strings.Join(slices.Compact(present), "\n")+"\n"),
			0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func flagNames(cmd *cobra.Command) []string {
	names := []string{"command " + cmd.CommandPath()}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		for _, name := range flagvalue.Names(f) {
			if cmd.Flag(name) == f {
				names = append(names, "flag "+cmd.CommandPath()+" --"+name)
			}
		}
	})
	for _, sub := range cmd.Commands() {
		names = append(names, flagNames(sub)...)
	}
	return names
}

func httpGet(t *testing.T, url string) (status int, body []byte) {
	t.Helper()
	reply, err := (&http.Client{Timeout: time.Minute}).Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reply.Body.Close() }()
	if body, err = io.ReadAll(reply.Body); err != nil {
		t.Fatal(err)
	}
	return reply.StatusCode, body
}

// routeNames takes the API's routes from its description, which a test of package admin keeps true.
func routeNames(t *testing.T, s *tminustest.Server) (names []string) {
	for _, path := range []string{"/", "/healthz", "/readyz", "/metrics", "/nsaddr", "/rocketmq/nsaddr"} {
		if status, _ := httpGet(t, s.AdminURL()+path); status == http.StatusOK {
			names = append(names, "route GET "+path)
		}
	}
	var description struct {
		Paths map[string]map[string]json.RawMessage `json:"paths"`
	}
	_, body := httpGet(t, s.AdminURL()+"/api/v1/openapi.json")
	if err := json.Unmarshal(body, &description); err != nil {
		t.Fatal(err)
	}
	for path, operations := range description.Paths {
		for method := range operations {
			names = append(names, "route "+strings.ToUpper(method)+" /api/v1"+path)
		}
	}
	return names
}

var (
	ownSeries  = regexp.MustCompile(`(?m)^(tminus_\w+)(\{.*\})? `)
	libraries  = regexp.MustCompile(`^tminus_(go|process)_`)
	labelValue = regexp.MustCompile(`="[^"]*"`)
)

// metricNames returns each series with the names of its labels.
func metricNames(t *testing.T, url string) (names []string) {
	_, body := httpGet(t, url)
	for _, series := range ownSeries.FindAllStringSubmatch(string(body), -1) {
		if !libraries.MatchString(series[1]) {
			names = append(names, "metric "+series[1]+labelValue.ReplaceAllString(series[2], ""))
		}
	}
	return names
}

// startBridge runs a bridge from s, and returns the URL of its metrics once it has copied a message.
func startBridge(t *testing.T, s *tminustest.Server) (url string) {
	cmd := command(t.Context(), t, "bridge", "run", "--from", s.Addr(), "--to", tminustest.Start(t).Addr(),
		"--topic", "orders", "--data-dir", t.TempDir(), "--metrics", "127.0.0.1:0")
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test has killed it
	for lines := bufio.NewScanner(log); url == "" && lines.Scan(); {
		_, url, _ = strings.Cut(lines.Text(), "url=")
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); <-time.After(20 * time.Millisecond) {
		if _, body := httpGet(t, url); strings.Contains(string(body), "tminus_bridge_copied_total") {
			break
		}
	}
	return url
}

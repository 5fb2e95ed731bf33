package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/apache/rocketmq-client-go/v2/rlog"
	"github.com/spf13/cobra"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/integration/conformance"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/flagvalue"
)

type checkFlags struct {
	access                accessFlags
	cfg                   conformance.Config
	patterns              []string
	list, asJSON, verbose bool
	junit                 string

	scenarios []conformance.Scenario
	endpoints []*checked
}

// checked is an endpoint, and what was found there.
type checked struct {
	addr string
	cfg  conformance.Config
	conformance.Report
	err   error
	began time.Time
	took  time.Duration
}

func checkCommand() *cobra.Command {
	f := checkFlags{cfg: conformance.Config{Patience: conformance.DefaultPatience}}
	cmd := &cobra.Command{
		Use:   "check ADDR [ADDR]",
		Short: "Find out what will break on any endpoint",
		Long: `Run named scenarios against the endpoint whose name server is at ADDR, in the dialect
of each client library. With two addresses, show the results side by side.

  pass         it does what clients expect
  fail         an application would be misled; the exit status is then 1
  unsupported  it lacks an optional feature, and says so
  skipped      the scenario cannot run with these flags

It uses topics and groups of its own, and removes them afterwards.

With --protocol grpc, ADDR is tminus or the gRPC port of Apache's proxy, which needs
--topic and --group.`,
		Example: "  tminus check 10.0.0.1:9876\n  tminus check 10.0.0.1:9876 127.0.0.1:9876 --run delay\n" +
			"  tminus check 10.0.0.1:9876 --topic check --group GID_check --slow --junit check.xml\n" +
			"  tminus check 10.0.0.1:8081 --protocol grpc --topic check --group check",
		Args: f.read,
		RunE: work(f.check),
	}
	fs := cmd.Flags()
	fs.SortFlags = false
	protocolFlag(fs, &f.cfg.GRPC)
	fs.StringArrayVar(&f.patterns, "run", nil,
		"only the scenarios that match this `pattern`, like delay, 'retry,locks' or 'delay/*/ons'")
	flagvalue.Bool(fs, &f.list, "list", "name the scenarios, and run none")
	flagvalue.Bool(fs, &f.cfg.Slow, "slow", "also run those that wait for a broker's slow timer")
	flagvalue.Bool(fs, &f.verbose, "verbose", "say what was seen in those that pass, too")
	jsonFlag(fs, &f.asJSON)
	fs.StringVar(&f.junit, "junit", "", "also write JUnit XML to this `file`; - prints it in place of the table")
	fs.StringVar(&f.cfg.Topic, "topic", "", "an existing `topic` that nothing else uses (default: new ones)")
	fs.StringVar(&f.cfg.Group, "group", "", "an existing consumer `group` that nothing else uses (default: new ones)")
	fs.Var(flagvalue.New(&f.cfg.Levels, delay.ParseLevels, delay.Levels.String), "levels",
		"the endpoint's level `table` (default: the broker's own)")
	fs.Var(flagvalue.PositiveDuration(&f.cfg.Patience), "timeout", "how long to wait for what should have happened")
	flagvalue.Formerly(fs, "timeout", "patience")
	f.access.add(fs, "")
	return cmd
}

func (f *checkFlags) read(_ *cobra.Command, args []string) (err error) {
	f.cfg.Pattern = strings.Join(f.patterns, ",")
	f.cfg.Topic = strings.TrimSpace(f.cfg.Topic)
	f.cfg.Group = strings.TrimSpace(f.cfg.Group)
	if f.scenarios, err = f.cfg.Scenarios(); err != nil {
		return fmt.Errorf("--run: %w", err)
	}
	_, notAddress := client.ParseAddrs(f.junit)
	switch {
	case f.list:
		return nil
	case strings.HasPrefix(f.junit, "--") || notAddress == nil || len(args) == 0 && f.junit != "":
		return fmt.Errorf(
			"--junit took %.80q as its file; write it like: tminus check 127.0.0.1:9876 --junit check.xml", f.junit)
	case len(args) == 0 || len(args) > 2:
		return errors.New("name one endpoint, or two to compare, as in: tminus check 127.0.0.1:9876")
	case f.asJSON && f.junit == "-":
		return errors.New("--json and --junit - would both print; give --junit a file")
	}
	for _, arg := range args {
		addrs, err := client.ParseAddrs(arg)
		if err != nil {
			return err
		}
		e, err := f.access.endpoint(addrs)
		if err != nil {
			return err
		}
		cfg := f.cfg
		cfg.NameServers = e.NameServers
		cfg.Credentials = e.Credentials
		cfg.Namespace = e.Namespace
		cfg.TLS = e.TLS
		if err := cfg.Validate(); err != nil {
			return err
		}
		f.endpoints = append(f.endpoints, &checked{addr: client.FormatAddrs(addrs), cfg: cfg})
	}
	return nil
}

func (f *checkFlags) check(cmd invocation) error {
	if f.list {
		return listScenarios(cmd.stdout, f.scenarios, f.asJSON)
	}
	var junit *os.File
	if f.junit != "" && f.junit != "-" { // before the run, which a wrong path would waste
		var err error
		if junit, err = os.Create(f.junit); err != nil {
			return fmt.Errorf("--junit: %w; name a file in a directory that exists and can be written", err)
		}
		defer func() { _ = junit.Close() }() // for the early return
	}
	rlog.SetLogLevel("fatal") // it logs every step, on standard error
	f.runAll(cmd)

	var err error
	switch out := cmd.stdout; {
	case f.asJSON:
		err = writeCheckJSON(out, f.endpoints)
	case f.junit == "-":
		err = writeJUnit(out, f.endpoints)
	default:
		_, err = io.WriteString(out, describeChecks(f.endpoints, f.verbose))
	}
	if junit != nil {
		err = errors.Join(err, writeJUnit(junit, f.endpoints), junit.Close())
	}
	if err != nil {
		return err
	}
	if cmd.Context().Err() != nil {
		return errors.New("interrupted")
	}
	return checkFailure(f.endpoints)
}

func (f *checkFlags) runAll(cmd invocation) {
	var mu sync.Mutex
	done, bar := 0, newShareBar(cmd.stderr, "checking")
	defer bar.close()

	var running sync.WaitGroup
	for _, e := range f.endpoints {
		e.cfg.Progress = func(_, total int) {
			mu.Lock()
			defer mu.Unlock()
			done++
			bar.setShare(float64(done) / float64(total*len(f.endpoints)+1)) // the rest is the cleaning up
		}
		running.Go(func() {
			e.began = time.Now()
			e.Report, e.err = conformance.Run(cmd.Context(), e.cfg)
			if errors.Is(e.err, context.Canceled) {
				e.err = nil
				if e.Results == nil {
					e.err = errors.New("interrupted before any scenario had run")
				}
			}
			e.took = time.Since(e.began)
		})
		if f.cfg.Group != "" { // both addresses may lead to one broker
			running.Wait()
		}
	}
	running.Wait()
}

func checkFailure(endpoints []*checked) error {
	var complaints []string
	for _, e := range endpoints {
		if e.err != nil {
			complaints = append(complaints, fmt.Sprintf("cannot check %s: %v", e.addr, e.err))
		} else if e.Failed() {
			complaints = append(complaints,
				fmt.Sprintf("%d of %d scenarios failed on %s", e.count(conformance.Fail), len(e.Results), e.addr))
		}
	}
	if complaints == nil {
		return nil
	}
	return errors.New(strings.Join(complaints, "; "))
}

func (c *checked) count(v conformance.Verdict) (n int) {
	for _, r := range c.Results {
		if r.Verdict == v {
			n++
		}
	}
	return n
}

//go:build integration

// Package rig starts what the integration tests run against: Apache's name
// servers and brokers, the tminus binary, and unmodified client libraries.
//
// Everything listens and dials on loopback. What a test starts is stopped when
// the test ends, and its logs are printed if the test failed. [SharedCluster]
// and the Java libraries start on first use and last until [Main] returns.
//
// The jars and the binary come from integration/run; a missing one fails the
// test. Start with [SharedCluster], [StartTminus] and a [Library].
package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/rlog"
)

// Patience bounds every wait for something that should happen. It outlasts a
// client's 30 s route refresh followed by its 20 s rebalance.
const Patience = 90 * time.Second

// suiteDir holds logs/ and data/ for this run.
var suiteDir string

// Main runs the tests and stops every process that is left. It keeps the logs
// of a failed run. Call it from TestMain.
func Main(m *testing.M) int {
	if os.Getenv(goDriverVariable) != "" {
		return serveGoDriver()
	}
	if err := setUp(); err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
		return 1
	}
	status := m.Run()
	killAll()

	unwanted := suiteDir
	if status != 0 {
		unwanted = filepath.Join(suiteDir, "data")
		fmt.Fprintln(os.Stderr, "logs are kept in", filepath.Join(suiteDir, "logs"))
	}
	if err := os.RemoveAll(unwanted); err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
	}
	return status
}

func setUp() (err error) {
	for _, name := range []string{"TMINUS_BIN", "TMINUS_PEERS", "TMINUS_DRIVERS"} {
		if _, err := os.Stat(os.Getenv(name)); err != nil {
			return fmt.Errorf("$%s: %w; start the suite with integration/run", name, err)
		}
	}
	if suiteDir, err = os.MkdirTemp("", "tminus-integration-"); err != nil {
		return err
	}
	return errors.Join(
		os.Mkdir(filepath.Join(suiteDir, "logs"), 0o750),
		Trusted.issue("trusted"),
		Stranger.issue("stranger"),
		rlog.SetOutputPath(logPath("go-client")),
	)
}

func logPath(name string) string { return filepath.Join(suiteDir, "logs", name+".log") }

func dataPath(name string) string { return filepath.Join(suiteDir, "data", name) }

var serial atomic.Int64

// Unique returns prefix with a number that no other name in this run has. It
// suits topics, groups and keys.
func Unique(prefix string) string { return fmt.Sprintf("%s-%d", prefix, serial.Add(1)) }

// Eventually calls try until it returns nil, and fails the test with the last
// error after [Patience].
func Eventually(t testing.TB, try func() error) {
	t.Helper()
	must(t, poll(Patience, try))
}

func poll(limit time.Duration, try func() error) error {
	deadline := time.Now().Add(limit)
	for {
		err := try()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %s: %w", limit, err)
		}
		time.Sleep(25 * time.Millisecond)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

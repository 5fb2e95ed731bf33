//go:build integration

package rig

import (
	"bytes"
	"context"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
)

// StartEmbedded starts tminus with its embedded broker, set up like the rig's
// Apache brokers; see [StartTminus].
func StartEmbedded(t testing.TB, flags ...string) *Tminus {
	t.Helper()
	return StartTminus(t, append([]string{"--levels", LevelTable, "--transaction-check-interval", "3s"}, flags...)...)
}

// Post writes a command as it is, and waits for nothing.
func (c *Conn) Post(t testing.TB, cmd *codec.Command) {
	t.Helper()
	must(t, c.conn.SetDeadline(time.Now().Add(Patience)))
	_, err := c.conn.Write(cmd.Encode())
	must(t, err)
}

// Await returns the next command that is wanted, and passes over the others.
func (c *Conn) Await(t testing.TB, wanted func(*codec.Command) bool) *codec.Command {
	t.Helper()
	must(t, c.conn.SetDeadline(time.Now().Add(Patience)))
	for {
		cmd, err := c.read()
		must(t, err)
		if wanted(cmd) {
			return cmd
		}
	}
}

// programStart is about how long a program is busy. From then on it mostly waits.
const programStart = 5 * time.Second

// RunProgram runs a Java source file from testdata/programs with the jars of a
// peer, such as "ons-1.8.0", and returns its standard output. The program gets
// the name server as its one argument.
func RunProgram(t testing.TB, peer, file string, nameServer Endpoint) string {
	t.Helper()
	source, err := filepath.Abs(filepath.Join("testdata", "programs", file))
	must(t, err)
	name := Unique(peer)
	home := dataPath(name)
	must(t, writeHome(home, nil))
	release := sync.OnceFunc(claimCore())
	defer release()
	defer time.AfterFunc(programStart, release).Stop()
	ctx, cancel := context.WithTimeout(t.Context(), 2*Patience)
	defer cancel()

	logs := logPath(name) + ".d"
	cmd := java(ctx, home, jars(peer), "-Dons.client.logRoot="+logs, "-Drocketmq.client.logRoot="+logs,
		"-Drocketmq.client.rebalance.lockInterval=2000", source, string(nameServer))
	dieWithParent(cmd)
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s on %s: %v\n%s%s", file, peer, err, out, &complaints)
	}
	return string(out)
}

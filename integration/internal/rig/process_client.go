//go:build integration

package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// A processBackend gives each client a driver of its own. It is for libraries
// whose clients share state within a process, and which start quickly.
type processBackend struct {
	name    string
	command func() *exec.Cmd
}

// scriptCommand runs a driver from testdata/drivers. variable tells the interpreter where the library is.
func scriptCommand(interpreter, script, variable, library string) func() *exec.Cmd {
	return func() *exec.Cmd {
		cmd := exec.Command(interpreter, filepath.Join(os.Getenv("TMINUS_DRIVERS"), script))
		cmd.Env = append(os.Environ(), variable+"="+filepath.Join(os.Getenv("TMINUS_PEERS"), library))
		return cmd
	}
}

func (b processBackend) open(t testing.TB, req request, inbox *Inbox) (instance, error) {
	name := b.name + "-" + req.Client
	cmd := b.command()
	cmd.Dir = dataPath(name) // the drivers keep their libraries' files here
	if err := os.MkdirAll(cmd.Dir, 0o750); err != nil {
		return nil, err
	}
	showLogOnFailure(t, name)
	release := claimCore()
	d, err := startDriver(name, cmd)
	release()
	if err != nil {
		return nil, err
	}
	t.Cleanup(d.proc.kill)
	client, err := d.open(req, inbox)
	return soleClient{client}, err
}

// A soleClient's process ends with it.
type soleClient struct{ drivenClient }

func (c soleClient) close() error {
	defer c.driver.proc.kill()
	return c.drivenClient.close()
}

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

func aliONSCommand() *exec.Cmd {
	cmd := exec.Command("node", filepath.Join(os.Getenv("TMINUS_DRIVERS"), "ali_ons_driver.js"))
	cmd.Env = append(os.Environ(),
		"NODE_PATH="+filepath.Join(os.Getenv("TMINUS_PEERS"), "ali-ons-3.12.0", "node_modules"))
	return cmd
}

func pythonCommand() *exec.Cmd {
	cmd := exec.Command("python3", filepath.Join(os.Getenv("TMINUS_DRIVERS"), "python_driver.py"))
	cmd.Env = append(os.Environ(), "PYTHONPATH="+filepath.Join(os.Getenv("TMINUS_PEERS"), "python-0.4.4"))
	return cmd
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

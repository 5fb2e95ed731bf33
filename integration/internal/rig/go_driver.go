//go:build integration

package rig

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"sync"
)

// goDriverVariable makes the test binary a driver for one Go client over TLS,
// which the library can only turn on for a whole process.
const goDriverVariable = "TMINUS_GO_DRIVER"

func goDriverCommand() *exec.Cmd {
	self, err := os.Executable()
	return &exec.Cmd{Path: self, Args: []string{self}, Env: append(os.Environ(), goDriverVariable+"=1"), Err: err}
}

type goDriver struct {
	client instance

	mu     sync.Mutex // guards events
	events *json.Encoder
}

// serveGoDriver answers requests until its input ends, and returns the exit status.
func serveGoDriver() int {
	d := &goDriver{events: json.NewEncoder(os.Stdout)}
	fmt.Fprintln(os.Stderr, "driver ready")
	for requests := json.NewDecoder(os.Stdin); requests.More(); {
		var req request
		if err := requests.Decode(&req); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		receipt, err := d.perform(req)
		answer := event{Seq: req.Seq, Receipt: receipt}
		if err != nil {
			answer.Error = err.Error()
		}
		d.report(answer)
	}
	return 0
}

func (d *goDriver) perform(req request) (_ Receipt, err error) {

	inbox := &Inbox{forward: func(m Delivery) { d.report(event{Client: req.Client, Delivery: m}) }}
	switch req.Op {
	case "PRODUCE", "CONSUME":
		d.client, err = goBackend{tls: true}.open(nil, req, inbox)
	case "SEND":
		return d.client.send(req.Mode, req.Messages)
	case "CLOSE":
		err = d.client.close()
	default:
		err = fmt.Errorf("unknown request %s", req.Op)
	}
	return Receipt{}, err
}

func (d *goDriver) report(e event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	_ = d.events.Encode(e) // it fails only once the rig has gone
}

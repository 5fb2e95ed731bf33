//go:build integration

package rig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// request and event mirror the classes in Wire.java.
type request struct {
	Seq      int64     `json:"seq"`
	Op       string    `json:"op"`
	Client   string    `json:"client"`
	Config   any       `json:"config,omitempty"`
	Mode     Mode      `json:"mode,omitempty"`
	Messages []Message `json:"messages,omitempty"`
	Topic    string    `json:"topic,omitempty"`
	Handle   string    `json:"handle,omitempty"`
}

type event struct {
	Seq      int64    `json:"seq"`
	Error    string   `json:"error"`
	Receipt  Receipt  `json:"receipt"`
	Client   string   `json:"client"`
	Delivery Delivery `json:"delivery"`
}

// A driver is a JVM that takes requests and reports events, as lines of JSON.
type driver struct {
	proc    *process
	inboxes sync.Map // client instance to *Inbox
	waiting sync.Map // request seq to chan event

	mu       sync.Mutex // guards requests
	requests *json.Encoder

	ended   chan struct{}
	readErr error // valid once ended is closed
}

func startDriver(name, libraryJars, mainClass string, options []string) (*driver, error) {
	home := dataPath(name)
	if err := writeHome(home, nil); err != nil {
		return nil, err
	}
	classpath := strings.Join([]string{os.Getenv("TMINUS_DRIVERS"), jars("gson-2.11.0"), libraryJars}, string(os.PathListSeparator))
	cmd := java(context.Background(), home, classpath, slices.Concat(options, []string{
		"-Dons.client.logRoot=" + logPath(name) + ".d",
		"-Drocketmq.client.logRoot=" + logPath(name) + ".d",
		// A consumer that loses a race at start waits for the next round of these, 20 s by default.
		"-Drocketmq.client.rebalance.waitInterval=3000",
		"-Drocketmq.client.rebalance.lockInterval=2000",
		mainClass,
	})...)
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}

	d := &driver{requests: json.NewEncoder(stdin), ended: make(chan struct{})}
	if d.proc, err = startProcess(name, cmd); err != nil {
		return nil, err
	}
	go d.readEvents(stdout)
	_, err = d.proc.awaitLine("driver ready")
	return d, err
}

// open starts the client that req describes. What it receives goes to inbox.
func (d *driver) open(req request, inbox *Inbox) (javaClient, error) {
	d.inboxes.Store(req.Client, inbox)
	_, err := d.call(req)
	return javaClient{d, req.Client}, err
}

func (d *driver) readEvents(stdout io.Reader) {
	defer close(d.ended)
	events := json.NewDecoder(stdout)
	for {
		var e event
		if d.readErr = events.Decode(&e); d.readErr != nil {
			return
		}
		if answer, ok := d.waiting.LoadAndDelete(e.Seq); ok {
			answer.(chan event) <- e
		} else if inbox, ok := d.inboxes.Load(e.Client); ok {
			inbox.(*Inbox).add(e.Delivery)
		}
	}
}

func (d *driver) call(req request) (Receipt, error) {
	req.Seq = serial.Add(1)
	answer := make(chan event, 1)
	d.waiting.Store(req.Seq, answer)

	d.mu.Lock()
	err := d.requests.Encode(req)
	d.mu.Unlock()
	if err != nil {
		return Receipt{}, fmt.Errorf("write to %s: %w", d.proc.name, err)
	}

	select {
	case e := <-answer:
		if e.Error != "" {
			return Receipt{}, errors.New(e.Error)
		}
		return e.Receipt, nil
	case <-d.ended:
		return Receipt{}, fmt.Errorf("read from %s: %w", d.proc.name, d.readErr)
	case <-time.After(Patience):
		return Receipt{}, fmt.Errorf("%s did not finish %s in %s", d.proc.name, req.Op, Patience)
	}
}

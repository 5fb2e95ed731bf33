//go:build integration

package rig

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync"
	"time"
)

// request and event mirror the classes in Wire.java.
type request struct {
	Seq      int64         `json:"seq"`
	Op       string        `json:"op"`
	Client   string        `json:"client"`
	Config   *driverConfig `json:"config,omitempty"`
	Mode     Mode          `json:"mode,omitempty"`
	Messages []Message     `json:"messages,omitempty"`
	Topic    string        `json:"topic,omitempty"`
	Handle   string        `json:"handle,omitempty"`
}

type event struct {
	Seq      int64    `json:"seq"`
	Error    string   `json:"error"`
	Receipt  Receipt  `json:"receipt"`
	Client   string   `json:"client"`
	Delivery Delivery `json:"delivery"`
	// Complaint is in place of a Delivery.
	Complaint string `json:"complaint"`
}

// A driverConfig describes a client of either kind.
type driverConfig struct {
	ConsumerConfig
	Transactional bool `json:"transactional"`
	OwnTimeout    bool `json:"ownTimeout"`
}

func produceRequest(cfg ProducerConfig) request {
	common := ConsumerConfig{
		NameServer: cfg.NameServer, Credentials: cfg.Credentials, Naming: cfg.Naming,
		Group: cmp.Or(cfg.Group, Unique("GID_producer")),
	}
	config := &driverConfig{ConsumerConfig: common, Transactional: cfg.Transactional, OwnTimeout: cfg.OwnTimeout}
	return request{Op: "PRODUCE", Client: Unique("producer"), Config: config}
}

// OrderlyGroup starts the name of an orderly consumer's default group, so that --ordered-groups can match it.
const OrderlyGroup = "GID_orderly"

func consumeRequest(cfg ConsumerConfig) request {
	cfg.Filter = cmp.Or(cfg.Filter, "*")
	if cfg.Orderly {
		cfg.Group = cmp.Or(cfg.Group, Unique(OrderlyGroup))
	}
	cfg.Group = cmp.Or(cfg.Group, Unique("GID_consumer"))
	return request{Op: "CONSUME", Client: Unique("consumer"), Config: &driverConfig{ConsumerConfig: cfg}}
}

// A driver is a process from testdata/drivers. It takes requests and reports events, as lines of JSON.
type driver struct {
	proc    *process
	inboxes sync.Map // client instance to *Inbox
	waiting sync.Map // request seq to chan event

	mu       sync.Mutex // guards requests
	requests *json.Encoder

	ended   chan struct{}
	readErr error // valid once ended is closed
}

func startDriver(name string, cmd *exec.Cmd) (*driver, error) {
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
	_, err = d.proc.awaitLine("driver ready", Patience)
	return d, err
}

// open starts the client that req describes. What it receives goes to inbox.
func (d *driver) open(req request, inbox *Inbox) (drivenClient, error) {
	d.inboxes.Store(req.Client, inbox)
	_, err := d.call(req)
	return drivenClient{d, req.Client}, err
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
		} else if inbox, ok := d.inboxes.Load(e.Client); ok && e.Complaint != "" {
			inbox.(*Inbox).complain(e.Complaint)
		} else if ok {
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

type drivenClient struct {
	driver *driver
	name   string
}

func (c drivenClient) send(mode Mode, messages []Message) (Receipt, error) {
	return c.driver.call(request{Op: "SEND", Client: c.name, Mode: mode, Messages: messages})
}

func (c drivenClient) recall(topic, handle string) error {
	_, err := c.driver.call(request{Op: "RECALL", Client: c.name, Topic: topic, Handle: handle})
	return err
}

func (c drivenClient) close() error {
	_, err := c.driver.call(request{Op: "CLOSE", Client: c.name})
	return err
}

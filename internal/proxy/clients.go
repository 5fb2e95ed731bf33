package proxy

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	// cardLasts spares the loop reading the heartbeats of a client that sends one after another.
	cardLasts = time.Second
	// What is kept of a client is bounded, as it is not charged to its budget.
	maxCardHeartbeat = 256 << 10
	maxCardGroups    = 16
)

// Client is a connection, and what has been heard on it.
type Client struct {
	Addr   netip.AddrPort
	Broker string // empty on the name-server port
	Since  time.Time

	Language, Version string // empty until it has made a request
	AccessKey         string

	ID                   string // empty until it has sent a heartbeat
	Producers, Consumers []string
}

// card is what a session knows of its client. The loop writes it, and anybody reads it.
type card struct {
	since, read time.Time // the loop's own
	met         bool

	mu     sync.Mutex
	client Client
}

// note reads a client's first request, and its heartbeats.
func (c *card) note(r *request, now time.Time) {
	beat := r.kind == wire.Heartbeat && len(r.frame) <= maxCardHeartbeat && now.Sub(c.read) >= cardLasts
	if c.met && !beat {
		return
	}
	cmd, err := codec.Decode(r.frame)
	if err != nil {
		return // unreachable, as the head has been read
	}
	c.met = true
	c.mu.Lock()
	defer c.mu.Unlock()
	c.client.Language, c.client.Version = short(cmd.Language), compat.ClientVersion(cmd)
	if c.client.AccessKey = short(cmd.Fields.Get(compat.FieldAccessKey)); !beat {
		return
	}
	c.read = now
	c.client.readHeartbeat(cmd.Body)
}

// readHeartbeat changes nothing if the body is malformed: that is the broker's to say.
func (c *Client) readHeartbeat(body []byte) {
	var id string
	var producers, consumers []string
	err := codec.VisitValues(body, func(path []string, value string) {
		isGroup := len(path) == 2 && codec.SameKey(path[1], "groupName")
		switch {
		case len(path) == 1 && codec.SameKey(path[0], "clientID"):
			id = short(value)
		case isGroup && codec.SameKey(path[0], "producerDataSet"):
			producers = addGroup(producers, value)
		case isGroup && codec.SameKey(path[0], "consumerDataSet"):
			consumers = addGroup(consumers, value)
		}
	})
	if err == nil {
		c.ID = id
		c.Producers = producers
		c.Consumers = consumers
	}
}

func addGroup(groups []string, name string) []string {
	if name == "CLIENT_INNER_PRODUCER" || len(groups) == maxCardGroups { // every Java client has that one
		return groups
	}
	return append(groups, short(name))
}

func short(s string) string { return strings.Clone(s[:min(len(s), maxNameLength)]) }

// Clients returns the open connections, oldest first.
func (p *Proxy) Clients() []Client {
	var clients []Client
	for key := range p.sessions.Range {
		s, _ := key.(*session)
		s.card.mu.Lock()
		c := s.card.client
		s.card.mu.Unlock()
		c.Addr, c.Broker, c.Since = s.client.RemoteAddr(), s.role.broker.Name, s.card.since
		clients = append(clients, c)
	}
	slices.SortFunc(clients, func(a, b Client) int { return cmp.Or(a.Since.Compare(b.Since), a.Addr.Compare(b.Addr)) })
	return clients
}

//go:build integration

package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
)

// TopicConfig is what mqadmin's updateTopic can set.
type TopicConfig struct {
	Read, Write int
	// Attributes are written as mqadmin takes them, such as "+message.type=DELAY".
	Attributes string
}

// UpdateTopic creates or changes a topic on one broker, and waits until its route shows that.
func (c *Cluster) UpdateTopic(t testing.TB, b *Broker, topic string, cfg TopicConfig) {
	t.Helper()
	req := wire.CreateTopic(topic, "TBW102", int32(cfg.Write))
	req.Fields.Set("readQueueNums", fmt.Sprint(cfg.Read))
	req.Fields.Set("attributes", cfg.Attributes)
	_, err := c.Endpoint().ask(b.Addr, req)
	must(t, err)
	must(t, c.Endpoint().awaitQueues(topic, b.Name, cfg, Patience))
}

// UpdateConfig changes a running broker's settings, as mqadmin's updateBrokerConfig does.
func (c *Cluster) UpdateConfig(t testing.TB, b *Broker, line string) {
	t.Helper()
	const updateBrokerConfig = 25
	req := codec.NewRequest(updateBrokerConfig)
	req.Body = []byte(line)
	_, err := c.Endpoint().ask(b.Addr, req)
	must(t, err)
}

// HoldBack makes a name server of 5.x, which is not yet started, answer "not ready" for an hour.
func (s *Server) HoldBack(t testing.TB) {
	t.Helper()
	path := filepath.Join(dataPath(s.name), "server.properties")
	settings, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, append(settings, "needWaitForService=true\nwaitSecondsForService=3600\n"...), 0o600))
}

// ReadQueue returns all that one queue of a broker holds.
func (b *Broker) ReadQueue(t testing.TB, topic string, queue int) []codec.Record {
	t.Helper()
	conn := Dial(t, b.Addr)
	defer conn.HangUp()
	return readQueue(t, conn, topic, queue)
}

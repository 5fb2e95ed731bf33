package upstream

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/client"
)

func TestHealthLeavesItsArgumentAlone(t *testing.T) {
	c := &Cluster{pool: client.NewPool(nil), registered: map[string]bool{"a": true, "c": true}}
	all := []string{"c", "b", "spare", "spare"}
	var names []string
	for _, p := range c.Health(all[:2]) {
		names = append(names, p.Broker)
	}
	if got, want := fmt.Sprint(names, all), "[a b c] [c b spare spare]"; got != want {
		t.Errorf("the brokers and the caller's slice are %s, want %s", got, want)
	}
}

// oneValue is a [delay.Meta] for a single key, which calls saved after each write.
type oneValue struct {
	value []byte
	saved func()
}

func (m *oneValue) Load(context.Context, string) ([]byte, error) { return m.value, nil }

func (m *oneValue) Swap(_ context.Context, _ string, _, value []byte) (bool, error) {
	m.value = value
	m.saved()
	return true, nil
}

func TestWhatIsLearntDuringASaveSurvivesAStop(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	meta := &oneValue{}
	c := &Cluster{
		cfg: Config{Meta: meta}, known: knowledge{Addrs: map[string]map[int64]string{}},
		changed: make(chan struct{}, 1),
	}
	meta.saved = sync.OnceFunc(func() {
		c.moveBroker("late", codec.MasterID, "127.0.0.1:1", nil)
		c.noteChange()
		stop()
	})
	c.noteChange()
	c.saveChanges(ctx)

	var stored knowledge
	if err := json.Unmarshal(meta.value, &stored); err != nil || stored.Addrs["late"][codec.MasterID] != "127.0.0.1:1" {
		t.Errorf("stored %s, %v; want the late broker's address", meta.value, err)
	}
}

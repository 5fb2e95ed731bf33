package upstream

import (
	"fmt"
	"testing"
)

func TestHealthLeavesItsArgumentAlone(t *testing.T) {
	c := &Cluster{registered: map[string]bool{"a": true, "c": true}}
	all := []string{"c", "b", "spare", "spare"}
	var names []string
	for _, p := range c.Health(all[:2]) {
		names = append(names, p.Broker)
	}
	if got, want := fmt.Sprint(names, all), "[a b c] [c b spare spare]"; got != want {
		t.Errorf("the brokers and the caller's slice are %s, want %s", got, want)
	}
}

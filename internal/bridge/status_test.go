package bridge

import (
	"testing"
	"time"
)

func TestTimeLeftAllowsForWhatProducersAdd(t *testing.T) {
	at := time.Now()
	m := &meter{}
	m.read(Counts{Lag: 1000}, at)
	if s := m.read(Counts{Copied: 300, Lag: 900}, at.Add(time.Second)); s.PerSecond != 300 || s.SecondsLeft == nil ||
		*s.SecondsLeft != 9 {
		t.Errorf("got %+v, want 300 a second and 9 s", s)
	}
	if s := m.read(Counts{Copied: 600, Lag: 2000}, at.Add(2*time.Second)); s.SecondsLeft != nil {
		t.Errorf("%v s are left of a lag that grows", *s.SecondsLeft)
	}
}

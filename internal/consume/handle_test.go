package consume

import (
	"errors"
	"testing"

	"github.com/tminus-mq/tminus/internal/leases"
)

func FuzzHandle(f *testing.F) {
	name := leases.Subscription{Group: "shop", Topic: "orders"}
	claim := leases.Claim{Queue: leases.Queue{Broker: "broker-a", ID: 3}, Offset: 17, Token: newToken()}
	good := formatHandle(sumOf(name), &leases.Lease{Claim: claim, Deadline: 9})
	if h, err := parseHandle(name, good); h != (handle{Claim: claim, deadline: 9}) {
		f.Fatalf("got %+v (%v)", h, err)
	}
	other := leases.Subscription{Group: "other", Topic: "orders"}
	if _, err := parseHandle(other, good); !errors.Is(err, ErrBadHandle) {
		f.Fatalf("another group's handle got %v", err)
	}
	f.Add(good)
	f.Fuzz(func(t *testing.T, text string) {
		h, err := parseHandle(name, text)
		if err != nil {
			return
		}
		written := formatHandle(sumOf(name), &leases.Lease{Claim: h.Claim, Deadline: h.deadline})
		if again, err := parseHandle(name, written); again != h {
			t.Fatalf("%+v became %+v (%v)", h, again, err)
		}
	})
}

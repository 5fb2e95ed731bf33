package gateway

import "testing"

// A producer may end a transaction after an upgrade, so later versions must read this id.
func TestATransactionIDInFormat1StaysReadable(t *testing.T) {
	want := transaction{broker: "a", topic: "orders", group: "shop", uniqueKey: "01", number: 2, logOffset: 3}
	if got, err := parseTransaction("AgQGAmEMb3JkZXJzCHNob3AEMDE"); got != want {
		t.Errorf("read %+v and %v", got, err)
	}
}

func FuzzTransactionID(f *testing.F) {
	f.Add((&transaction{broker: "a", topic: "orders", group: "shop", uniqueKey: "01", number: 2, logOffset: 3}).id())
	f.Fuzz(func(t *testing.T, id string) {
		first, err := parseTransaction(id)
		if err != nil {
			return
		}
		if again, err := parseTransaction(first.id()); again != first {
			t.Fatalf("%+v became %+v (%v)", first, again, err)
		}
	})
}

// The first numbers are from Apache's proxy 5.5.0. The hashes are Java's.
func TestKeysGetTheQueuesThatOtherServersGiveThem(t *testing.T) {
	for key, want := range map[string]int{"a": 0, "订单": 1, "order-2": 2, "order-17": 3} {
		if got := PickAsApache(key, 4); got != want {
			t.Errorf("as Apache, %q gets queue %d, want %d", key, got, want)
		}
	}
	ons := map[string]int{"a": 97 % 7, "polygenelubricants": 0, "😀": 1772899 % 7, "order-2": 1207111309 % 7}
	for key, want := range ons {
		if got := pickAsONS(key, 7); got != want {
			t.Errorf("as ONS, %q (hash %d) gets queue %d, want %d", key, javaHash(key), got, want)
		}
	}
}

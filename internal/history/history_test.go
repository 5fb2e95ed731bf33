package history

import (
	"net/netip"
	"reflect"
	"testing"

	"github.com/tminus-mq/tminus/delay"
)

func encodePage(events []Event) []byte {
	page := Page{on: true}
	for _, e := range events {
		page.Add(e)
	}
	stored, _ := page.Encode()
	return stored
}

func FuzzPage(f *testing.F) {
	full := []Event{{
		Kind: Delivered, At: 1, By: "by", NewDue: 2, Remark: "remark",
		Delivery: delay.Delivery{Broker: "a", Queue: 3, QueueOffset: 4, LogOffset: 5},
		Message: delay.Entry{
			ID: 6, Lane: delay.Lane{Topic: "订单"}, Due: 7, Accepted: 8, Keys: []string{"k", "U"}, Timer: "name",
			Origin: "origin", MaybeSent: true,
		},
	}}
	if got, err := parsePage(encodePage(full)); err != nil || !reflect.DeepEqual(got, full) {
		f.Fatalf("%+v came back as %+v, %v", full, got, err)
	}
	f.Add(encodePage(full))
	f.Fuzz(func(t *testing.T, stored []byte) {
		first, err := parsePage(stored)
		if err != nil {
			return
		}
		if second, err := parsePage(encodePage(first)); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}

func FuzzOrigin(f *testing.F) {
	by := Actor{Protocol: API, Address: netip.MustParseAddrPort("[::1]:4000"), Account: "shop"}
	full := Origin{Host: netip.MustParseAddrPort("127.0.0.1:10911"), Slot: 200, UniqueKey: 2, By: by.Encode()}
	if got := ParseOrigin(full.Encode()); got != full || ParseActor(got.By) != by {
		f.Fatalf("%+v came back as %+v", full, got)
	}
	f.Add(full.Encode())
	f.Fuzz(func(t *testing.T, encoded string) {
		origin := ParseOrigin(encoded)
		by := ParseActor(origin.By)
		if ParseOrigin(origin.Encode()) != origin || ParseActor(by.Encode()) != by {
			t.Fatalf("%+v or %+v does not come back", origin, by)
		}
	})
}

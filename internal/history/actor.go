package history

import (
	"net/netip"

	"github.com/tminus-mq/tminus/internal/packed"
)

// Protocol is how a change reached tminus. The numbers are stored.
type Protocol uint8

// The protocols.
const (
	Remoting Protocol = iota + 1
	API
	Import
	GRPC
	HTTP
)

var protocolNames = map[Protocol]string{Remoting: "remoting", API: "api", Import: "import", GRPC: "grpc", HTTP: "http"}

// String returns the name that the API uses, or "" for none.
func (p Protocol) String() string { return protocolNames[p] }

// Actor is who made a change.
type Actor struct {
	Protocol Protocol
	Address  netip.AddrPort
	Account  string
}

// Encode returns the actor as events and [delay.Change] carry it.
func (a Actor) Encode() string {
	b := packed.AppendInts(make([]byte, 0, 64), int64(a.Protocol))
	return string(append(appendAddress(b, a.Address), a.Account...))
}

// ParseActor is the reverse of [Actor.Encode]. What cannot be read is left zero.
func ParseActor(encoded string) Actor {
	r := packed.Reader{Rest: []byte(encoded)}
	a := Actor{Protocol: Protocol(r.Int()), Address: readAddress(&r)}
	a.Account = string(r.Rest)
	return a
}

// Origin is what history must know of a message, and a store cannot read from its payload.
type Origin struct {
	// Host and Slot are the start and the end of its TMINUS_ID.
	Host netip.AddrPort
	Slot uint8
	// UniqueKey is the place of its UNIQ_KEY among its keys, from 1. It is 0 if there is none.
	UniqueKey int
	// By is the encoded [Actor] who sent it.
	By string
}

// Encode returns the origin as [delay.Entry] carries it.
func (o Origin) Encode() string {
	b := appendAddress(make([]byte, 0, 64), o.Host)
	return string(append(packed.AppendInts(b, int64(o.Slot), int64(o.UniqueKey)), o.By...))
}

// ParseOrigin is the reverse of [Origin.Encode]. What cannot be read is left zero.
func ParseOrigin(encoded string) Origin {
	r := packed.Reader{Rest: []byte(encoded)}
	o := Origin{Host: readAddress(&r), Slot: uint8(r.Int()), UniqueKey: int(r.Int())}
	o.By = string(r.Rest)
	return o
}

func appendAddress(b []byte, address netip.AddrPort) []byte {
	text, _ := address.AppendBinary(make([]byte, 0, 18)) // it never fails
	return packed.AppendTexts(b, string(text))
}

func readAddress(r *packed.Reader) (address netip.AddrPort) {
	_ = address.UnmarshalBinary(r.Bytes()) // a failure leaves it zero
	return address
}

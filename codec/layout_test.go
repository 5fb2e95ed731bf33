package codec_test

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/codec"
)

func unhex(t testing.TB, s string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.ReplaceAll(s, " ", ""))
	must(t, err)
	return b
}

func jsonFrame(header string) codec.Frame {
	f := binary.BigEndian.AppendUint32(nil, uint32(4+len(header)))
	return append(binary.BigEndian.AppendUint32(f, uint32(len(header))), header...)
}

// The bytes are rocketmq-client-go's.
func TestBinaryHeaderLayout(t *testing.T) {
	want := unhex(t, "00000025 01000021 0069 09 013D 00000001 00000000 00000000 0000000C 0005 746F706963 00000001 54")
	c := &codec.Command{
		Head: codec.Head{Encoding: codec.Binary, Code: 105, Version: 317, Opaque: 1}, Language: "GO",
		Fields: codec.Pairs{{Name: "topic", Value: "T"}}, Body: []byte{},
	}
	equal(t, "encoded", []byte(c.Encode()), want)
	equal(t, "decoded", decode(t, want), c)
}

func TestACodeTooLargeForBinaryGoesAsJSON(t *testing.T) {
	c := codec.NewRequest(codec.PopMessage)
	c.Encoding = codec.Binary
	got := decode(t, c.Encode())
	equal(t, "code", got.Code, codec.PopMessage)
	equal(t, "encoding", got.Encoding, codec.JSON)
}

func TestJSONHeadersAsOtherClientsWriteThem(t *testing.T) {
	c := decode(t, jsonFrame("{\n \"code\" : 10, \"new\":{\"a\":[1,{}]}, \"remark\":null, \"version\":2147483647,\n"+
		` "extFields":{"gone":null,"n":-1.5E3,"text":"\ud83d\ude00\/\n\u0001`+"\x02\xff"+`","twice":"1","twice":"2"}}`+
		"\n"))
	equal(t, "head", c.Head, codec.Head{Code: 10, Version: 1<<31 - 1})
	equal(t, "fields", []string{c.Fields.Get("n"), c.Fields.Get("text"), c.Fields.Get("twice")},
		[]string{"-1.5E3", "😀/\n\x01\x02\xff", "2"})
	_, found := c.Fields.Lookup("gone")
	equal(t, "a null field is present", found, false)
}

func TestMalformedFrames(t *testing.T) {
	for want, f := range map[string]codec.Frame{
		"announces 1195725860 bytes": codec.Frame("GET / HTTP/1.1\r\n"),
		"announces 4 bytes":          unhex(t, "00000000 00000000"),
		"header encoding 2":          unhex(t, "00000004 02000000"),
		"a header of 9 bytes":        unhex(t, "00000004 00000009"),
		"a length runs past":         unhex(t, "00000015 01000011 0069 09 013D 00000001 00000000 7FFFFFFF"),
		"want '{'":                   jsonFrame("null"),
		"a 32-bit integer":           jsonFrame(`{"opaque":4294967296}`),
		"a closing quote":            jsonFrame(`{"remark":"\`),
		"the end":                    jsonFrame(`{}{}`),
		"the limit is 1024":          jsonFrame(`{"extFields":{` + strings.Repeat(`"":"",`, 1024) + `"":""}}`),
		"levels of nesting":          jsonFrame(`{"x":` + strings.Repeat("[", 1<<20)),
	} {
		if _, err := codec.Decode(f); !errors.Is(err, codec.ErrMalformed) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a complaint with %q", err, want)
		}
	}
}

// The bytes were decoded by rocketmq-client-go.
func TestRecordLayout(t *testing.T) {
	want := unhex(t,
		"00000065 DAA320A7 58932AAC 00000001 00000000 0000000000000002 0000000000001000 00000000 0000018BCFE56800 "+
			"C0000209 0000C350"+
			"0000018BCFE56801 C0000201 00002A9F 00000000 0000000000000000 00000002 6869 01 54 0007 54414753014102")
	r := codec.Record{
		Topic: "T", Queue: 1, QueueOffset: 2, LogOffset: 4096, BornTime: 1700000000000, StoreTime: 1700000000001,
		BornHost: netip.MustParseAddrPort("192.0.2.9:50000"), StoreHost: netip.MustParseAddrPort("192.0.2.1:10911"),
		Properties: codec.Pairs{{Name: "TAGS", Value: "A"}}, Body: []byte("hi"),
	}
	equal(t, "encoded", r.Append(nil), want)

	r.Topic, r.StoreHost = strings.Repeat("T", 256), netip.MustParseAddrPort("[2001:db8::1]:10911")
	wide := unhex(t,
		"00000171 DAA320AB 58932AAC 00000001 00000000 0000000000000002 0000000000001000 00000020 0000018BCFE56800 "+
			"C0000209 0000C350"+
			"0000018BCFE56801 20010DB8000000000000000000000001 00002A9F 00000000 0000000000000000 00000002 6869 0100"+
			strings.Repeat("54", 256)+"0007 54414753014102")
	equal(t, "encoded as V2 with an IPv6 store host", r.Append(nil), wide)
	got, err := codec.ParseRecords(wide)
	must(t, err)
	equal(t, "decoded", got, []codec.Record{r})
}

func TestEditingARecordInPlace(t *testing.T) {
	for _, c := range []struct{ was, set, want string }{
		{"10.0.0.1:1", "192.0.2.1:2", "192.0.2.1:2"},
		{"[2001:db8::1]:1", "192.0.2.1:2", "[::ffff:192.0.2.1]:2"},
		{"10.0.0.1:1", "[::1]:2", "0.0.0.0:2"},
	} {
		r := codec.Record{
			Topic: "T", BornHost: netip.MustParseAddrPort("[::1]:5"), StoreHost: netip.MustParseAddrPort(c.was),
			Body:       []byte("X\x01in the body\x02"),
			Properties: codec.Pairs{{Name: "AX", Value: "1"}, {Name: "X", Value: "2"}, {Name: "Z", Value: "3"}},
		}
		raw, _, err := codec.NextRecord(r.Append(nil))
		must(t, err)
		raw.SetStoreHost(netip.MustParseAddrPort(c.set))
		raw.SetBornTime(7)
		value, _ := raw.CutProperty("X")
		equal(t, "the value cut", value, "2")

		r.StoreHost, r.BornTime = netip.MustParseAddrPort(c.want), 7
		r.Properties.Delete("X")
		equal(t, "the record", raw.Bytes(), r.Append(nil))
	}
}

func TestOffsetIDs(t *testing.T) {
	for text, host := range map[string]string{
		"C000020100002A9F0000000000001000":                         "192.0.2.1:10911",
		"20010DB800000000000000000000000100002A9F0000000000001000": "[2001:db8::1]:10911",
	} {
		id, err := codec.ParseOffsetID(strings.ToLower(text))
		must(t, err)
		equal(t, "parsed", id, codec.OffsetID{Host: netip.MustParseAddrPort(host), Offset: 4096})
		equal(t, "printed", id.String(), text)
	}
}

func TestProperties(t *testing.T) {
	got := codec.ParseProperties("a\x011\x02no value\x02\x01no name\x02empty\x01\x02b\x01x\x01y")
	equal(t, "parsed", got, codec.Pairs{{Name: "a", Value: "1"}, {Name: "empty"}, {Name: "b", Value: "x\x01y"}})
}

func TestRewrittenRoutesAreCompactAndHaveNoFilterServers(t *testing.T) {
	r, err := codec.ParseRoute([]byte(`{"brokerDatas":[{"brokerAddrs":{ 1: ` +
		`"10.0.0.2:1", 0 :"10.0.0.1:1" },"brokerName":"a"}],` +
		`"filterServerTable":{"10.0.0.1:1":["10.0.0.3:1"]},"later":{{"k":1}:2}}`))
	must(t, err)
	for quoted, addrs := range map[bool]string{false: `{0:"a:0",1:"a:1"}`, true: `{"0":"a:0","1":"a:1"}`} {
		got, err := r.Rewrite(quoted,
			func(name string, id int64) (string, error) { return fmt.Sprint(name, ":", id), nil })
		must(t, err)
		equal(t, "body", string(got),
			`{"brokerDatas":[{"brokerAddrs":`+addrs+`,"brokerName":"a"}],"filterServerTable":{},"later":{{"k":1}:2}}`)
	}
	if _, err := codec.ParseRoute([]byte(`{"brokerDatas":[{"brokerAddrs":{"$ref":"$.x"}}]}`)); !errors.Is(err,
		codec.ErrMalformed) {
		t.Errorf("addresses that cannot be rewritten gave %v", err)
	}
}

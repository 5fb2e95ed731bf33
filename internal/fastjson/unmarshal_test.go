package fastjson

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

type model string

func (model) Constants() []string { return []string{"BROADCASTING", "CONSUME_PASSIVELY"} }

type mode struct {
	Model model `json:"messageModel,omitempty"`
}

type group struct {
	Name    string `json:"groupName"`
	Consume bool   `json:"consumeEnable"`
	Retries int32  `json:"retryMaxTimes"`
	Version *int64 `json:"subVersion"`
	mode
	Members []group `json:"members"`
}

func (g *group) SetDefaults() { *g = group{Consume: true, Retries: 16} }

func with(change func(*group)) group {
	var g group
	g.SetDefaults()
	change(&g)
	return g
}

func named(name string) group { return with(func(g *group) { g.Name = name }) }

// The results are those of RemotingSerializable.decode in 4.9.7, or in 5.5.0 where only that reads the body.
var samples = []struct {
	want      group
	documents []string
}{
	{named("a"), []string{
		`{"groupName":"a"}`, `{"GroupName":"a"}`, `{"group_name":"a"}`, `{"group-name":"a"}`, `{"_groupName":"a"}`,
		`{groupName:"a"}`, `{'groupName':'a'}`, `{"groupName":"a",}`, `{,,"groupName":"a",,}`, `{/*c*/"groupName":"a"}`,
		"\uFEFF{\"groupName\":\"a\"}", "{\"groupName\":\"a\"}\x00", `{"x":{{"a":1}:2,3:4},"groupName":"a"}`,
	}},
	{named(""), []string{
		`{"group name":"a"}`, `{"retryMaxTimes":""}`, `{"retryMaxTimes":null}`, `{"consumeEnable":null}`,
		`{"consumeEnable":""}`, `{"messageModel":"x"}`,
	}},
	{named("12"), []string{`{"groupName":12}`}},
	{named("true"), []string{`{"groupName":true}`}},
	{named(`{"a":1}`), []string{`{"groupName":{"a":1}}`}},
	{named("a\tbA"), []string{"{\"groupName\":\"a\tb\\x41\"}"}},
	{named("绿😀"), []string{`{"groupName":"\u7eff\ud83d\ude00"}`}},
	{with(func(g *group) { g.Retries = 3 }), []string{
		`{"retryMaxTimes":"3"}`, `{"retryMaxTimes":3.7}`, `{"retryMaxTimes":"3.0"}`, `{"retryMaxTimes":3L}`,
	}},
	{with(func(g *group) { g.Retries = 1 }), []string{`{"retryMaxTimes":true}`}},
	{with(func(g *group) { g.Retries = 1000 }), []string{`{"retryMaxTimes":"1,000"}`}},
	{
		with(func(g *group) { g.Version = new(int64(1798537857253000001)) }),
		[]string{`{"subVersion":"1798537857253000001"}`},
	},
	{with(func(g *group) { g.Consume = false }), []string{
		`{"isConsumeEnable":false}`, `{"consumeEnable":"false"}`, `{"consumeEnable":"FALSE"}`, `{"consumeEnable":0}`,
		`{"consumeEnable":"0"}`, `{"consumeEnable":"N"}`, `{"consumeEnable":2}`,
	}},
	{with(func(g *group) { g.Model = "BROADCASTING" }), []string{
		`{"messageModel":"BroadCasting"}`, `{"messageModel":0}`, `{"messageModel":"0"}`,
	}},
	{with(func(g *group) { g.Model = "CONSUME_PASSIVELY" }), []string{`{"messageModel":"ConsumePassively"}`}},
	{with(func(g *group) { g.Members = []group{named("a")} }), []string{
		`{"members":[{"groupName":"a"}]}`, `{"members":{"groupName":"a"}}`, `{"members":[null,{"groupName":"a"},]}`,
	}},
}

func TestReadsWhatBrokersRead(t *testing.T) {
	for _, s := range samples {
		for _, document := range s.documents {
			var got group
			if err := Unmarshal([]byte(document), &got); err != nil || !reflect.DeepEqual(got, s.want) {
				t.Errorf("%s: got %+v, %v; want %+v", document, got, err, s.want)
			}
		}
	}
}

// The check of permissions would not take such a key for a group's name.
func TestOnlyASCIILettersAreFolded(t *testing.T) {
	var got group
	err := Unmarshal([]byte(`{"ſubVersion":1,"retryMaxTİmes":2}`), &got)
	if err != nil || !reflect.DeepEqual(got, named("")) {
		t.Errorf("got %+v, %v; want both keys ignored", got, err)
	}
}

func TestSaysWhatIsWrong(t *testing.T) {
	for document, want := range map[string]string{
		``:                                  "want an object at byte 0",
		`[]`:                                "want an object at byte 0",
		`{"groupName":"a"} x`:               "want the end at byte 18",
		`{"groupName":"a"`:                  "want ',' or '}'",
		`{"groupName" "a"}`:                 "want ':'",
		`{"groupName":"a}`:                  "want a closing quote",
		`{"groupName":"\q"}`:                "want a known escape",
		`{"groupName":"\u12"}`:              "want 4 hexadecimal digits",
		`{"retryMaxTimes":"many"}`:          `want an integer of 32 bits, not "many"`,
		`{"retryMaxTimes":3000000000}`:      "want an integer of 32 bits",
		`{"consumeEnable":"perhaps"}`:       "want a boolean",
		`{"x":` + strings.Repeat("[", 1000): "levels of nesting",
	} {
		if err := Unmarshal([]byte(document), &group{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", document, err, want)
		}
	}
}

// FuzzUnmarshal checks that what has been read survives a trip through standard JSON.
func FuzzUnmarshal(f *testing.F) {
	for _, s := range samples {
		for _, document := range s.documents {
			f.Add([]byte(document))
		}
	}
	f.Fuzz(func(t *testing.T, document []byte) {
		var first, second group
		if Unmarshal(document, &first) != nil || !utf8.Valid(document) {
			return
		}
		standard, err := json.Marshal(first)
		if err == nil {
			err = Unmarshal(standard, &second)
		}
		if err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%q gave %+v, and %s gave %+v, %v", document, first, standard, second, err)
		}
	})
}

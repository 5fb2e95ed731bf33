package codec_test

import (
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/codec"
)

// Each result is what the decoder of RocketMQ 4.9.7 makes of that header.
func TestHeadersAreReadAsByFastjson(t *testing.T) {
	for header, want := range map[string]codec.Command{
		`{"Code":10,"Opaque":3,"Flag":2,"Version":5,"Language":"DOTNET","Remark":"r","ExtFields":{"Topic":"t"}}`: {
			Head: codec.Head{Code: 10, Opaque: 3, Flag: 2, Version: 5}, Language: "DOTNET", Remark: "r",
			Fields: codec.Pairs{{Name: "Topic", Value: "t"}},
		},
		`{"ext_fields":{"a":"t"}}`:                      {Fields: codec.Pairs{{Name: "a", Value: "t"}}},
		`{"extFields":{"a":"1"},"ExtFields":{"b":"2"}}`: {Fields: codec.Pairs{{Name: "a", Value: "1"}}},
		`{"ext Fields":{"a":"t"},"isCode":10}`:          {},
		`{"code":34,"Code":215}`:                        {Head: codec.Head{Code: 34}},
		`{"code":"10","opaque":7.0}`:                    {Head: codec.Head{Code: 10, Opaque: 7}},
		`{"flag":null,"version":""}`:                    {},
		`{"language":2}`:                                {Language: "DOTNET"},
		`{"extFields":{"a":"b",},}`:                     {Fields: codec.Pairs{{Name: "a", Value: "b"}}},
		"\ufeff" + `{"code":10}` + "\x00":               {Head: codec.Head{Code: 10}},
		`{"remark":"\x41\xe9\1\2\0\v\F\/"}`:             {Remark: "Aé\x01\x02\x00\v\f/"},
	} {
		want.Body = []byte{}
		equal(t, header, decode(t, jsonFrame(header)), &want)
	}
}

func TestAMissingLanguageStaysMissing(t *testing.T) {
	again := decode(t, jsonFrame(`{"code":10}`)).Encode()
	equal(t, "the header names a language", strings.Contains(string(again), "language"), false)
}

func TestVisitingValues(t *testing.T) {
	var got []string
	body := `{"a":[{"b":"x","c":null},{"b":7}],"table":{{"topic":"t"}:true,0:"m"}}`
	must(t, codec.VisitValues([]byte(body), func(path []string, value string) {
		got = append(got, strings.Join(path, ".")+"="+value)
	}))
	equal(t, "values", got, []string{"a.b=x", "a.b=7", "table.topic=t", "table.=true", "table.0=m"})
}

// FuzzJSONBody checks that an edited body has the old one's values, with just that edit.
func FuzzJSONBody(f *testing.F) {
	f.Add(`{"ConsumerDataSet":[{"Group_Name":"\x67",}],"table":{{"topic":"t"}:1}}`)
	f.Fuzz(func(t *testing.T, body string) {
		read := func(b []byte) (values []string, err error) {
			err = codec.VisitValues(b, func(_ []string, value string) {
				values = append(values, strings.TrimRight(value, "%"))
			})
			return values, err
		}
		before, err := read([]byte(body))
		if err != nil {
			return
		}
		edited, err := codec.EditStrings([]byte(body), func(key, value string) string {
			if codec.SameKey(key, "groupName") {
				return value + "%"
			}
			return value
		})
		must(t, err)
		after, err := read(edited)
		must(t, err)
		equal(t, "values", after, before)
	})
}

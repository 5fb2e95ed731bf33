package onshttp

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

const declaration = `<?xml version="1.0" encoding="UTF-8"?>`

var goodDocuments = map[string]struct {
	text string
	want []element
}{
	"as Node writes it": {
		declaration + `<Message xmlns="` + namespace + `/"><MessageBody><![CDATA[<a> & 好]]></MessageBody></Message>`,
		[]element{{"MessageBody", "<a> & 好"}},
	},
	"as Java writes it": {
		declaration + `<Message xmlns="` + namespace + `"><MessageBody>a&#13;` + "\n" + `&lt;</MessageBody></Message>`,
		[]element{{"MessageBody", "a\r\n<"}},
	},
	"indented, with a prefix": {
		"<m:Message xmlns:m='x'>\n  <m:MessageTag>t</m:MessageTag>\n  <Other/>\n</m:Message>\n",
		[]element{{"MessageTag", "t"}, {"Other", ""}},
	},
	"text in parts": {"<Message><A>a<!-- b --><![CDATA[c]]> d</A></Message>", []element{{"A", "ac d"}}},
	"a raw CR":      {"<Message><A>a\r\nb\rc</A></Message>", []element{{"A", "a\nb\nc"}}},
	"a long text that looks like a tag": {
		"<Message><A>x<![CDATA[<a " + strings.Repeat("b='' ", maxTag) + "]]>" + strings.Repeat("y", 2*maxTag) +
			"</A></Message>",
		[]element{{"A", "x<a " + strings.Repeat("b='' ", maxTag) + strings.Repeat("y", 2*maxTag)}},
	},
}

var badDocuments = map[string]string{
	"":                                     "no <Message>",
	`{"MessageBody":"a"}`:                  "no <Message>",
	"<Other/>":                             "has <Other>",
	"<Message/><Message/>":                 "must be one",
	"<Message><A>a":                        "not XML",
	"<Message><A>a</B></Message>":          "not XML",
	"<Message><A>\x01</A></Message>":       "Base64",
	"<Message><A>&#1;</A></Message>":       "Base64",
	"<Message><A>\xff</A></Message>":       "Base64",
	"<Message><A>a & b</A></Message>":      "not XML",
	"<Message><A>&nbsp;</A></Message>":     "not XML",
	"<Message><A><![CDATA[]]>]]></A>":      "not XML",
	"<Message><A><b/></A></Message>":       "<b> is inside",
	`<!DOCTYPE a [<!ENTITY b "c">]>`:       "DOCTYPE",
	`<?xml version="1.0" encoding="GBK"?>`: "GBK",
}

func TestDocumentsAreRead(t *testing.T) {
	for name, c := range goodDocuments {
		for _, r := range []io.Reader{strings.NewReader(c.text), iotest.OneByteReader(strings.NewReader(c.text))} {
			if got, err := readDocument(r, "Message"); err != nil || !slices.Equal(got, c.want) {
				t.Errorf("%s: got %.80q and %v, want %.80q", name, got, err, c.want)
			}
		}
	}
}

func TestBadDocumentsAreRefused(t *testing.T) {
	for text, want := range badDocuments {
		_, err := readDocument(strings.NewReader(text), "Message")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", text, err, want)
		}
	}
}

func TestCostlyDocumentsAreRefusedAtTheirStart(t *testing.T) {
	for _, c := range []struct{ start, repeated, want string }{
		{"<Message>", "<a>", "is inside"},
		{"<Message>", "<a/>", "more than 2048 elements"},
		{"<Message", " a=''", "1024 bytes"},
		{"<Message> <A", " xmlns:a='>'", "1024 bytes"},
		{"<Message><A/><", "a", "1024 bytes"},
	} {
		r := strings.NewReader(c.start + strings.Repeat(c.repeated, 1<<18))
		_, err := readDocument(r, "Message")
		if read := r.Size() - int64(r.Len()); err == nil || !strings.Contains(err.Error(), c.want) || read > 16<<10 {
			t.Errorf("%s%s...: got %v after %d bytes, want an error with %q", c.start, c.repeated, err, read, c.want)
		}
	}
}

// A request that breaks off after its root element must not count as whole.
func TestAFailedReadIsReported(t *testing.T) {
	const text = "<Message><A>a</A></Message>"
	for size := range len(text) + 1 {
		r := io.MultiReader(strings.NewReader(text[:size]), iotest.ErrReader(io.ErrClosedPipe))
		if _, err := readDocument(r, "Message"); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("after %d bytes: got %v", size, err)
		}
	}
}

// FuzzDocument checks that whatever is taken as a text can be delivered unchanged.
func FuzzDocument(f *testing.F) {
	for _, c := range goodDocuments {
		f.Add([]byte(c.text))
	}
	for text := range badDocuments {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		children, _ := readDocument(bytes.NewReader(data), "Message")
		for _, child := range children {
			if text, fault := asText([]byte(child.text)); child.text != "" && (fault != "" || text != child.text) {
				t.Fatalf("%q was taken, and would be delivered as %q (%s)", child.text, text, fault)
			}
		}
	})
}

// FuzzBody checks that any body becomes a text that XML carries unchanged.
func FuzzBody(f *testing.F) {
	for _, body := range []string{"", " ", "a\r\n\t]]>&<'\"", "\x00\x01", "\xff\xed\xa0\x80", "\uFFFE\uFFFD😀\u0085"} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		text, fault := asText(body)
		if text == "" || (fault == "") != (text == string(body)) {
			t.Fatalf("%q became %q, with the fault %q", body, text, fault)
		}
		document, err := xml.Marshal(messageXML{Body: text})
		if err != nil {
			t.Fatal(err)
		}
		children, err := readDocument(bytes.NewReader(document), "messageXML")
		if err != nil || !slices.Contains(children, element{"MessageBody", text}) {
			t.Fatalf("%q came back as %q, with %v", text, children, err)
		}
	})
}

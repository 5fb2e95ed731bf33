package auth_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/auth"
)

const clean = `globalWhiteRemoteAddresses:
  - 10.10.103.*

accounts:
  - accessKey: shop
    secretKey: 012345678
    whiteRemoteAddress:
    admin: false
    defaultTopicPerm: DENY
    defaultGroupPerm: DENY
    topicPerms:
      - orders=PUB|SUB
      - audit=PUB
      - news=SUB
    groupPerms:
      # the consumers
      - billing=SUB

  - accessKey: operator
    secretKey: 012345678
    whiteRemoteAddress: 192.168.1.*
    admin: true
`

var elsewhere = netip.MustParseAddr("192.0.2.1")

func parse(t *testing.T, text string) *auth.Accounts {
	t.Helper()
	accounts, err := auth.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return accounts
}

func request(code codec.Code, fields, body string) *codec.Command {
	req := codec.NewRequest(code,
		codec.ParseProperties(strings.NewReplacer("=", "\x01", " ", "\x02").Replace(fields))...)
	req.Body = []byte(body)
	return req
}

func signed(key, secret string, req *codec.Command) *codec.Command {
	compat.Credentials{AccessKey: key, Secret: compat.NewSecret(secret)}.Sign(req)
	return req
}

func verdict(accounts *auth.Accounts, req *codec.Command, from netip.Addr) string {
	caller, err := accounts.Identify(req, from)
	if err == nil {
		err = caller.Permit(req)
	}
	if err != nil {
		return err.Error()
	}
	return "allowed"
}

func checkPermissions(t *testing.T, accounts *auth.Accounts) {
	t.Helper()
	heartbeat := func(group, topic string) string {
		return fmt.Sprintf(`{"producerDataSet":[{"groupName":"any"}],"consumerDataSet":[{"groupName":%q,`+
			`"subscriptionDataSet":[{"topic":"%%RETRY%%billing"},{"topic":%q}]}]}`, group, topic)
	}
	for _, c := range []struct {
		key                string
		code               codec.Code
		fields, body, want string
	}{
		{"shop", 310, "a=any b=orders", "not JSON", "allowed"},
		{"shop", 310, "b=news topic=orders", "", `"shop" has no PUB permission on topic "news"`},
		{"shop", 320, "b=news", "", "no PUB"},
		{"shop", 10, "topic=other b=orders", "", "no PUB"},
		{"shop", 310, "b=%RETRY%billing", "", "allowed"},
		{"shop", 310, "a=billing b=%RETRY%others", "", `no SUB permission on group "others"`},
		{"shop", 310, "b=rmq_sys_TRACE_DATA_cn", "", "allowed"},
		{"shop", 370, "topic=news", "", "no PUB"},
		{"shop", 11, "topic=news consumerGroup=billing", "", "allowed"},
		{"shop", 361, "topic=audit consumerGroup=billing", "", "no SUB permission on topic"},
		{"shop", 14, "topic=news consumerGroup=others", "", "no SUB permission on group"},
		{"shop", 36, "group=others", "", "no SUB"},
		{"shop", 30, "topic=audit", "", "allowed"},
		{"shop", 30, "topic=other", "", "no PUB or SUB"},
		{"shop", 208, "consumerGroup=billing topicList=news;audit", "", "allowed"},
		{"shop", 208, "consumerGroup=billing topicList=news;other", "", `no PUB or SUB permission on topic "other"`},
		{"shop", 35, "producerGroup=any", "", "allowed"},
		{"shop", 34, "", heartbeat("billing", "news"), "allowed"},
		{"shop", 34, "", heartbeat("billing", "audit"), "no SUB permission on topic"},
		{"shop", 34, "", heartbeat("others", "news"), "no SUB permission on group"},
		{"shop", 41, "", `{"consumerGroup":"billing","mqSet":[{"topic":"audit"}]}`, "no SUB"},
		{"shop", 41, "", `{'consumerGroup':'others'}`, "cannot be checked"},
		{"shop", 41, "", `{"Consumer_Group":"others"}`, "no SUB"},
		{"shop", 41, "", `{"clientId":"others","consumerGroup":{"$ref":"$.clientId"}}`, "cannot be checked"},
		{"shop", 34, "", `{"consumer-data-set":[{"GroupName":"others"}]}`, "no SUB"},
		{
			"shop", 34, "", `{"ProducerDataSet":[{"GroupName":"any"}],"ConsumerDataSet":[{"GroupName":"billing"}]}`,
			"allowed",
		},
		{"shop", 34, "", `{"consumerDataSet":[{"groupName":"others"}],"consumerDataSet":[]}`, "no SUB"},
		{"shop", 34, "", `{"consumerDataSet":[{"groupName":123}]}`, `no SUB permission on group "123"`},
		{"shop", 41, "", `{"consumer\x47roup":"\x6fthers"}`, `no SUB permission on group "others"`},
		{"shop", 325, "b=DefaultCluster_REPLY_TOPIC", "", "allowed"},
		{"shop", 325, "b=news", "", "no PUB"},
		{"shop", 17, "topic=orders", "", "for admins"},
		{"shop", 26, "", "", "for admins"},
		{"shop", 9999, "", "", "for admins"},
		{"operator", 215, "topic=orders", "", "allowed"},
		{"operator", 310, "b=other", "", "allowed"},
	} {
		got := verdict(accounts, signed(c.key, "012345678", request(c.code, c.fields, c.body)), elsewhere)
		if !strings.Contains(got, c.want) {
			t.Errorf("%s making %d %s %s: %s; want %s", c.key, c.code, c.fields, c.body, got, c.want)
		}
	}
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	for name, text := range map[string]string{
		"clean":                      clean,
		"CRLF and a byte-order mark": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"quoted": strings.NewReplacer("012345678", `"012345678"`, "true", "'true'",
			"orders=PUB|SUB", `"orders = sub | pub"`).Replace(clean),
		"as mqadmin writes it": "---\n" +
			strings.ReplaceAll(strings.ReplaceAll(clean, "\n  ", "\n"), "Address:\n", "Address: null\n") +
			"dataVersion:\n- counter: 1\n  timestamp: 1\n",
		"ALL, as 5.x takes it": strings.Replace(clean, "PUB|SUB", "ALL", 1),
		"with merged keys": strings.Replace(clean, "    admin: false\n",
			"    <<: [{admin: false, defaultTopicPerm: PUB}, {admin: true}]\n", 1),
		"comments and yes": "# 账号\n" +
			strings.NewReplacer("DENY\n", "DENY  # 默认\n", "true", "yes").Replace(clean),
	} {
		t.Run(name, func(t *testing.T) { checkPermissions(t, parse(t, text)) })
	}
}

func TestIdentity(t *testing.T) {
	accounts := parse(t, clean)
	send := func() *codec.Command { return request(310, "b=other", "") }
	for _, c := range []struct {
		req        *codec.Command
		from, want string
	}{
		{send(), "192.0.2.1", "no access key"},
		{request(310, "AccessKey=shop", ""), "192.0.2.1", `"shop" has no signature`},
		{signed("nobody", "012345678", send()), "192.0.2.1", `"nobody" is unknown`},
		{signed("operator", "12345678", send()), "192.0.2.1", `signature is wrong for access key "operator"`},
		{send(), "10.10.103.7", "allowed"},
		{send(), "192.168.1.7", "no access key"},
		{signed("operator", "wrong", send()), "::ffff:192.168.1.7", "allowed"},
		{signed("shop", "wrong", send()), "192.168.1.7", "signature is wrong"},
	} {
		got := verdict(accounts, c.req, netip.MustParseAddr(c.from))
		if !strings.Contains(got, c.want) || strings.Contains(got, "12345678") {
			t.Errorf("%v from %s: %s; want %s", c.req.Fields, c.from, got, c.want)
		}
	}
}

func TestTheMostExactNameCounts(t *testing.T) {
	accounts := parse(t, `accounts:
- accessKey: shop
  secretKey: "012345678"
  defaultTopicPerm: SUB
  topicPerms: [order*=PUB, orders-secret*=DENY, orders-secret-1=PUB, o*=DENY]
  groupPerms: [GID_*=SUB]`)
	for topic, want := range map[string]bool{
		"order": true, "orders": true, "orders-secret": false, "orders-secret-1": true, "orders-secret-10": false,
		"other": false, "payroll": false, "%RETRY%GID_a": true, "%RETRY%order": false,
	} {
		got := verdict(accounts, signed("shop", "012345678", request(310, "b="+topic, "")), elsewhere)
		if (got == "allowed") != want {
			t.Errorf("a send to %s: %s", topic, got)
		}
	}
}

func TestAnAccountCanBeLimitedToAddresses(t *testing.T) {
	accounts := parse(t, `accounts:
- {accessKey: shop, secretKey: right, admin: true, sourceIps: [10.1.0.0/16, "::1"], whiteRemoteAddress: 10.2.0.1}`)
	for _, c := range []struct{ secret, from, want string }{
		{"right", "10.1.2.3", "allowed"},
		{"right", "::ffff:10.1.2.3", "allowed"},
		{"right", "::1", "allowed"},
		{"wrong", "10.1.2.3", "signature is wrong"},
		{"right", "10.3.0.1", "may not be used from 10.3.0.1"},
		{"right", "10.2.0.1", "may not be used from 10.2.0.1"},
	} {
		got := verdict(accounts, signed("shop", c.secret, request(310, "b=orders", "")), netip.MustParseAddr(c.from))
		if !strings.Contains(got, c.want) {
			t.Errorf("the %s secret from %s: %s; want %s", c.secret, c.from, got, c.want)
		}
	}
}

func TestWhitelists(t *testing.T) {
	for pattern, c := range map[string]struct{ in, out string }{
		"10.0.0.1":            {"10.0.0.1", "10.0.0.11"},
		"10.0.0.1, 10.0.0.3":  {"10.0.0.3", "10.0.0.2"},
		"10.0.0.{1,3}":        {"10.0.0.3", "10.0.0.2"},
		"10.0.0.5-100":        {"10.0.0.100", "10.0.0.4"},
		"10.0.1-2.*":          {"10.0.2.255", "10.0.3.0"},
		"10.1.*":              {"10.1.200.1", "10.10.0.1"},
		"2001:db8::1-ff":      {"2001:db8::a0", "2001:db8::100"},
		"2001:db8::5:*":       {"2001:db8::5:ffff", "10.0.0.1"},
		"2001:db8::1:{a,b,c}": {"2001:db8::1:b", "2001:db8::1:d"},
		"10.0.4.9/22":         {"10.0.7.255", "10.0.8.0"},
		"2001:db8::/33":       {"2001:db8:7fff::1", "2001:db8:8000::"},
		"*":                   {"::1", ""},
	} {
		accounts := parse(t, fmt.Sprintf("globalWhiteRemoteAddresses: [%q]", pattern))
		for addr, want := range map[string]bool{c.in: true, c.out: false} {
			from, _ := netip.ParseAddr(addr)
			if got := verdict(accounts, request(17, "", ""), from) == "allowed"; got != want {
				t.Errorf("%s has %q: %t", pattern, addr, got)
			}
		}
	}
}

func TestABadFileNamesItsLineAndNoSecret(t *testing.T) {
	const secret = "    secretKey: 012345678\n    whiteRemoteAddress:\n"
	for _, c := range []struct{ old, new, want string }{
		{"audit=PUB", "audit=WRITE", `line 13: "WRITE" is not a permission`},
		{"audit=PUB", "audit", "line 13: " + `"audit" is not name=PERMISSION`},
		{"audit=PUB", "au*it=PUB", "line 13: " + `"au*it" has a *`},
		{"audit=PUB", "news=PUB", `line 14: "news" is listed twice`},
		{"topicPerms", "topicPerm", `line 11: unknown key "topicPerm"`},
		{"accessKey: operator", "accessKey: shop", `line 19: access key "shop" has an account already`},
		{"10.10.103.*", "10.*.103.1", "line 2: " + `"10.*.103.1" is not an address`},
		{"admin: true", "admin: maybe", "line 22: admin is"},
		{secret, "", "line 5: an account needs an accessKey and a secretKey"},
		{secret, "    secretKey: *012345678\n", "line 6: a value that starts with * must be in quotes"},
		{secret, "    secretKey: !012345678\n", "line 5: an account needs"},
		{secret, "    secretKey:012345678: x\n", "line 6: unknown key;"},
		{secret, "    secretKey: [012345678]\n", "line 6: want a plain value"},
		{secret, "\tsecretKey: 012345678\n", "line "},
		{secret, "    defaultTopicPerm: PUB\n      secretKey:012345678\n", "line 6: a secretKey has run into"},
		{"admin: true", "<<: &loop {<<: *loop}", "line 22: " + `"<<" nests`},
		{"# the consumers", "# caf\xe9", "line 16: "},
		{"globalWhite", "@globalWhite", "line 1: "},
		{clean, "# nothing\n", "no accounts"},
	} {
		_, err := auth.Parse([]byte(strings.Replace(clean, c.old, c.new, 1)))
		if got := fmt.Sprint(err); !strings.Contains(got, c.want) || strings.Contains(got, "012345678") {
			t.Errorf("with %q: %s; want %s", c.new, got, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(clean)
	f.Add("globalWhiteRemoteAddresses: ['2001:db8::1-ff', '10.0.0.{1,3}']")
	f.Fuzz(func(t *testing.T, text string) {
		accounts, err := auth.Parse([]byte(text))
		if err != nil {
			return
		}
		for _, signer := range accounts.Signers() {
			req := request(codec.Heartbeat, "", text)
			signer.Sign(req)
			caller, err := accounts.Identify(req, elsewhere)
			if err != nil {
				t.Fatalf("an account's own signature: %v", err)
			}
			_ = caller.Permit(req)
		}
	})
}

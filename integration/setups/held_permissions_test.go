//go:build integration

package setups_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// permissionsProxy starts tminus with a file of accounts.
func permissionsProxy(t *testing.T, cluster *rig.Cluster, accounts string) rig.Endpoint {
	t.Helper()
	path := filepath.Join(t.TempDir(), "plain_acl.yml")
	if err := os.WriteFile(path, []byte(accounts), 0o600); err != nil {
		t.Fatal(err)
	}
	return cluster.Proxy(t, "--acl", path).Endpoint
}

func permissionsExpect(t *testing.T, conn *rig.Conn, req *codec.Command, want codec.Code) *codec.Command {
	t.Helper()
	reply := conn.Call(t, req)
	if reply.Code != want {
		t.Fatalf("request %d got code %d (%s), want %d", req.Code, reply.Code, reply.Remark, want)
	}
	return reply
}

// permissionsHold holds a message for an hour, and returns the requests that name it.
func permissionsHold(t *testing.T, conn *rig.Conn, topic string) (view, recall *codec.Command) {
	t.Helper()
	send := rig.NewSend(topic, 0, rig.Unique("key"), rig.Pair("TIMER_DELIVER_MS", rig.Now().Add(time.Hour).String()))
	receipt := permissionsExpect(t, conn, send.Command(), codec.Success).Fields
	id, err := codec.ParseOffsetID(receipt.Get("msgId"))
	if err != nil {
		t.Fatal(err)
	}
	handle := rig.Pair("recallHandle", receipt.Get("recallHandle"))
	return codec.NewRequest(codec.ViewMessage, codec.Int("offset", id.Offset)),
		codec.NewRequest(codec.RecallMessage, rig.Pair("topic", topic), handle)
}

// acl2User is an account on a broker with ACL 2.0, which a test may change.
type acl2User struct {
	rig.Account
	admin *rig.Conn
}

func newACL2User(t *testing.T, cluster *rig.Cluster) acl2User {
	t.Helper()
	const createUser = 3001
	u := acl2User{admin: rig.Dial(t, cluster.Brokers[0].Addr).As(rig.Administrator.Credentials)}
	u.Account = rig.Account{
		Credentials: rig.Credentials{AccessKey: rig.Unique("user"), SecretKey: "usersSecret"}, Publish: true,
	}
	req := codec.NewRequest(createUser, rig.Pair("username", u.AccessKey))
	req.Body = fmt.Appendf(nil, `{"username":%q,"password":%q,"userType":"Normal"}`, u.AccessKey, u.SecretKey)
	permissionsExpect(t, u.admin, req, codec.Success)
	return u
}

func (u acl2User) grant(t *testing.T, entry string) {
	t.Helper()
	const createACL = 3006
	req := codec.NewRequest(createACL, rig.Pair("subject", "User:"+u.AccessKey))
	req.Body = fmt.Appendf(nil, `{"subject":"User:%s","policies":[{"policyType":"Custom","entries":[%s]}]}`,
		u.AccessKey, entry)
	permissionsExpect(t, u.admin, req, codec.Success)
}

func TestABrokersACLGuardsHeldMessages(t *testing.T) {
	cluster := rig.GuardedCluster(t, rig.V550)
	user := newACL2User(t, cluster)
	user.grant(t, `{"resource":"Topic:order*","actions":["Pub","Get"],"decision":"Allow"}`)
	user.grant(t, `{"resource":"Topic:news*","actions":["Get"],"decision":"Allow"}`)
	addr := permissionsProxy(t, cluster, rig.PlainACL(rig.Administrator, rig.Writer, user.Account)).BrokerAddr(t,
		"broker-a", 0)
	writer := rig.Dial(t, addr).As(rig.Writer.Credentials)
	limited := rig.Dial(t, addr).As(user.Credentials)

	for _, c := range []struct {
		topic        string
		view, recall codec.Code
	}{
		{"payroll", codec.NoPermission, codec.NoPermission},
		{"news", codec.Success, codec.NoPermission},
		{"orders", codec.Success, codec.Success},
	} {
		view, recall := permissionsHold(t, writer, cluster.Endpoint().NewTopic(t, c.topic).Name)
		permissionsExpect(t, limited, view, c.view)
		permissionsExpect(t, limited, recall, c.recall)
		if c.recall != codec.Success {
			permissionsExpect(t, writer, recall, codec.Success) // it was still held
		}
	}

	const deleteUser = 3003
	view, recall := permissionsHold(t, limited, cluster.Endpoint().NewTopic(t, "orders").Name)
	permissionsExpect(t, limited, view, codec.Success)
	permissionsExpect(t, user.admin, codec.NewRequest(deleteUser, rig.Pair("username", user.AccessKey)), codec.Success)
	permissionsExpect(t, limited, view, codec.NoPermission)
	permissionsExpect(t, limited, recall, codec.NoPermission)

	// With its own recalls on, the broker complains of the handle instead.
	const updateBrokerConfig = 25
	enable := codec.NewRequest(updateBrokerConfig)
	enable.Body = []byte("recallMessageEnable=true")
	permissionsExpect(t, user.admin, enable, codec.Success)
	permissionsExpect(t, limited, recall, codec.NoPermission)
	permissionsExpect(t, writer, recall, codec.Success)
}

// tminus's file lets the reader publish, and has an account that the broker does not know.
func TestACL1GuardsHeldMessages(t *testing.T) {
	cluster := rig.GuardedCluster(t, rig.V497)
	promoted := rig.Account{Credentials: rig.Reader.Credentials, Publish: true}
	invented := rig.Account{
		Credentials: rig.Credentials{AccessKey: "inventedKey", SecretKey: "inventedSecret"}, Publish: true,
	}
	addr := permissionsProxy(t, cluster, rig.PlainACL(rig.Administrator, rig.Writer, promoted, invented)).BrokerAddr(t,
		"broker-a", 0)
	conn := rig.Dial(t, addr)
	view, recall := permissionsHold(t, conn.As(rig.Writer.Credentials), cluster.Endpoint().NewTopic(t, "payroll").Name)

	permissionsExpect(t, conn.As(invented.Credentials), view, codec.NoPermission)
	permissionsExpect(t, conn, recall, codec.NoPermission)
	permissionsExpect(t, conn.As(promoted.Credentials), view, codec.Success)
	permissionsExpect(t, conn, recall, codec.NoPermission)
	permissionsExpect(t, conn.As(rig.Writer.Credentials), recall, codec.Success)
}

// The broker sees only tminus's address, which its policy must allow. So the limit moves to --acl.
func TestSourceAddressesAreCheckedByTminus(t *testing.T) {
	cluster := rig.GuardedCluster(t, rig.V550)
	topic := cluster.Endpoint().NewTopic(t, "orders").Name
	user := newACL2User(t, cluster)
	user.grant(t, `{"resource":"Topic:order*","actions":["Pub"],"sourceIps":["127.0.0.1"],"decision":"Allow"}`)

	for network, want := range map[string]codec.Code{"127.0.0.0/8": codec.Success, "192.0.2.0/24": codec.NoPermission} {
		accounts := rig.PlainACL(rig.Administrator) + fmt.Sprintf(
			"- {accessKey: %s, secretKey: %s, topicPerms: [order*=ALL], sourceIps: [%s]}",
			user.AccessKey, user.SecretKey, network)
		conn := rig.Dial(t, permissionsProxy(t, cluster, accounts).BrokerAddr(t, "broker-a", 0)).As(user.Credentials)
		for _, level := range []string{"0", "6"} {
			reply := permissionsExpect(t, conn, rig.NewSend(topic, 0, "k", rig.Pair("DELAY", level)).Command(), want)
			if want != codec.Success && !strings.Contains(reply.Remark, "sourceIps") {
				t.Errorf("the refusal says %q", reply.Remark)
			}
		}
		conn.As(rig.Credentials{AccessKey: user.AccessKey, SecretKey: "mistaken"})
		permissionsExpect(t, conn, rig.NewSend(topic, 0, "k").Command(), codec.NoPermission)
	}
}

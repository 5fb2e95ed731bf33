//go:build integration

package rig

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tminus-mq/tminus/codec"
)

// An Account is credentials and what they may do, on every topic and group alike.
type Account struct {
	Credentials
	Admin   bool
	Publish bool
}

// The accounts of every [GuardedCluster]. All may consume.
var (
	Administrator = Account{Credentials: Credentials{"exampleAdmin", "adminsSecret-4b7e"}, Admin: true, Publish: true}
	Writer        = Account{Credentials: Credentials{"exampleWriter", "writersSecret-91c2"}, Publish: true}
	SecondWriter  = Account{Credentials: Credentials{"exampleSecond", "secondsSecret-e05d"}, Publish: true}
	Reader        = Account{Credentials: Credentials{"exampleReader", "readersSecret-38af"}}

	Accounts = []Account{Administrator, Writer, SecondWriter, Reader}
)

// PlainACL returns the text of a plain_acl.yml.
func PlainACL(accounts ...Account) string {
	text := "accounts:\n"
	for _, a := range accounts {
		topics := "SUB"
		if a.Publish {
			topics = "PUB|SUB"
		}
		text += fmt.Sprintf(
			"- accessKey: %s\n  secretKey: %s\n  admin: %t\n  defaultTopicPerm: %s\n  defaultGroupPerm: SUB\n",
			a.AccessKey, a.SecretKey, a.Admin, topics)
	}
	return text
}

var guardedClusters = map[Version]func() (*Cluster, error){
	V497: startOnce(V497, BrokerConfig{Name: "broker-a", ACL: PlainACL(Accounts...)}),
	V550: sync.OnceValues(startWithACL2),
}

// GuardedCluster is [SharedCluster] with one broker that enforces [Accounts]:
// by ACL 1.0 on 4.9.7, and by ACL 2.0 on 5.5.0.
func GuardedCluster(t testing.TB, v Version) *Cluster {
	t.Helper()
	c, err := guardedClusters[v]()
	must(t, err)
	c.Endpoint().AdministerAs(Administrator.Credentials)
	showLogOnFailure(t, c.Brokers[0].name)
	return c
}

// GuardedClusters starts [GuardedCluster] of both releases together.
func GuardedClusters(t testing.TB) {
	t.Helper()
	must(t, startAll(guardedClusters))
}

func startWithACL2() (*Cluster, error) {
	const createUser, createACL = 3001, 3006
	c, err := startOnce(V550, BrokerConfig{Name: "broker-a", Settings: []string{
		"authenticationEnabled=true",
		"authorizationEnabled=true",
		"authenticationMetadataProvider=" +
			"org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider",
		"authorizationMetadataProvider=" +
			"org.apache.rocketmq.auth.authorization.provider.LocalAuthorizationMetadataProvider",
		fmt.Sprintf(`initAuthenticationUser={"username":%q,"password":%q}`,
			Administrator.AccessKey, Administrator.SecretKey),
	}})()
	if err != nil {
		return nil, err
	}
	e := c.Endpoint()
	e.AdministerAs(Administrator.Credentials)
	for _, a := range Accounts {
		if a.Admin {
			continue
		}
		user := codec.NewRequest(createUser, Pair("username", a.AccessKey))
		user.Body = fmt.Appendf(nil, `{"username":%q,"password":%q,"userType":"Normal"}`, a.AccessKey, a.SecretKey)
		actions := `"Sub","Get"` // without Get, a consumer cannot ask where a queue ends
		if a.Publish {
			actions += `,"Pub"`
		}
		grant := codec.NewRequest(createACL, Pair("subject", "User:"+a.AccessKey))
		grant.Body = fmt.Appendf(nil, `{"subject":"User:%s","policies":[{"policyType":"Custom","entries":[
			{"resource":"Topic:*","actions":[%s],"decision":"Allow"},
			{"resource":"Group:*","actions":["Sub","Get"],"decision":"Allow"}]}]}`, a.AccessKey, actions)
		for _, req := range []*codec.Command{user, grant} {
			_, failure := e.ask(c.Brokers[0].Addr, req)
			err = errors.Join(err, failure)
		}
	}
	return c, err
}

// sign returns a signed copy of req, made as Apache's clients make it and
// without tminus's code. The zero value returns req.
func (c Credentials) sign(req *codec.Command) *codec.Command {
	if c == (Credentials{}) {
		return req
	}
	signed := *req
	signed.Fields = append(slices.Clone(req.Fields), Pair("AccessKey", c.AccessKey))
	slices.SortFunc(signed.Fields, func(a, b codec.Pair) int { return strings.Compare(a.Name, b.Name) })
	mac := hmac.New(sha1.New, []byte(c.SecretKey))
	for _, field := range signed.Fields {
		mac.Write([]byte(field.Value))
	}
	mac.Write(req.Body)
	signed.Fields.Set("Signature", base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	return &signed
}

package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/flagvalue"
	"github.com/tminus-mq/tminus/internal/pemfiles"
	"github.com/tminus-mq/tminus/internal/reload"
)

// accessFlags say how a command gets into a cluster: with which account, in which
// namespace, and over what.
type accessFlags struct {
	prefix string // of the flags' names, like "from-", where a command has two clusters

	accessKey, secretKey, namespace string
	useTLS, insecure                bool
	ca, cert, key, serverName       string
}

func (a *accessFlags) addAccount(fs *pflag.FlagSet) {
	fs.StringVar(&a.accessKey, a.prefix+"access-key", "",
		"the account's access `key` (or "+a.variable("access-key")+")")
	fs.StringVar(&a.secretKey, a.prefix+"secret-key", "",
		"its `secret` (or "+a.variable("secret-key")+", which other users cannot see)")
	fs.StringVar(&a.namespace, a.prefix+"namespace", "", "an ONS instance `id`, to put in front of topics and groups")
}

// addUnverified adds those that rocketmq-client-go can honour: it neither verifies a
// certificate nor shows one.
func (a *accessFlags) addUnverified(fs *pflag.FlagSet) {
	a.addAccount(fs)
	flagvalue.Bool(fs, &a.useTLS, "tls", "use TLS; it needs --tls-insecure")
	flagvalue.Bool(fs, &a.insecure, "tls-insecure", "do not verify the certificates, which this command cannot")
}

func (a *accessFlags) add(fs *pflag.FlagSet, prefix string) {
	a.prefix = prefix
	a.addAccount(fs)
	flagvalue.Bool(fs, &a.useTLS, prefix+"tls", "use TLS, and verify the certificates")
	fs.StringVar(&a.ca, prefix+"tls-ca", "",
		"a PEM `file` with the authorities that sign those (default: the system's)")
	fs.StringVar(&a.serverName, prefix+"tls-server-name", "",
		"the `name` that those must be for (default: each one's host or IP)")
	fs.StringVar(&a.cert, prefix+"tls-cert", "", "a PEM `file` with a certificate, for a server that asks")
	fs.StringVar(&a.key, prefix+"tls-key", "", "a PEM `file` with its private key")
	flagvalue.Bool(fs, &a.insecure, prefix+"tls-insecure", "do not verify the certificates")
}

func (a *accessFlags) variable(flag string) string {
	return flagvalue.Variable(a.prefix + flag)
}

// endpoint checks the flags, and reads the files that they name.
func (a *accessFlags) endpoint(nameServers []string) (client.Endpoint, error) {
	e := client.Endpoint{NameServers: nameServers, Namespace: strings.TrimSuffix(strings.TrimSpace(a.namespace), "%")}
	accessKey := strings.TrimSpace(cmp.Or(a.accessKey, os.Getenv(a.variable("access-key"))))
	secretKey := strings.TrimSpace(cmp.Or(a.secretKey, os.Getenv(a.variable("secret-key"))))
	switch p := "--" + a.prefix; {
	case (accessKey == "") != (secretKey == ""):
		return e, fmt.Errorf("%saccess-key and %ssecret-key go together; give both, or set %s and %s",
			p, p, a.variable("access-key"), a.variable("secret-key"))
	case (a.cert == "") != (a.key == ""):
		return e, fmt.Errorf("%stls-cert and %stls-key go together; give both, even if they are one file", p, p)
	case !a.useTLS && (a.ca+a.cert+a.serverName != "" || a.insecure):
		return e, fmt.Errorf("there are settings for TLS, but it is off; add %stls", p)
	case e.Namespace != "" && (compat.CheckName(e.Namespace) != nil || strings.Contains(e.Namespace, "%")):
		return e, fmt.Errorf("%snamespace %.80q is not an instance id; write it like MQ_INST_1234_abcd", p, e.Namespace)
	}
	if accessKey != "" {
		e.Credentials = compat.Credentials{AccessKey: accessKey, Secret: compat.NewSecret(secretKey)}
	}
	if a.useTLS {
		files, err := reload.Open("--"+a.prefix+"tls", pemfiles.Client(a.serverName, a.insecure), a.cert, a.key, a.ca)
		if err != nil {
			return e, err
		}
		e.TLS = files.Get()
	}
	return e, nil
}

package redisstore

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

type topology string

const (
	standalone topology = ""
	sentinel   topology = "+sentinel"
	cluster    topology = "+cluster"
)

// URL says how to reach Redis. Printing it shows no password.
type URL struct {
	topology topology
	tls      bool
	addrs    []string
	master   string // as the sentinels know it
	database int

	user, password                 string
	sentinelUser, sentinelPassword string
	ca, cert, key, serverName      string
}

// ParseURL reads one of these forms, with rediss in place of redis for TLS:
//
//	redis://[USER:PASSWORD@]HOST[:PORT][/DB]
//	redis+sentinel://[USER:PASSWORD@]HOST[:PORT],.../MASTER[/DB]
//	redis+cluster://[USER:PASSWORD@]HOST[:PORT],...
//
// The options after "?" are sentinel_user and sentinel_password; and for TLS
// server_name, and the PEM files ca, cert and key. An error quotes nothing of the
// text, since in a malformed URL any part may be the password.
func ParseURL(text string) (URL, error) {
	var u URL
	scheme, rest, found := strings.Cut(text, "://")
	kind, isRedis := strings.CutPrefix(strings.ToLower(scheme), "redis")
	kind, u.tls = strings.CutPrefix(kind, "s")
	u.topology = topology(kind)
	if !found || !isRedis || u.topology != standalone && u.topology != sentinel && u.topology != cluster {
		return URL{},
			errors.New("the URL must start with redis://, redis+sentinel:// or redis+cluster://, with rediss for " +
				"TLS, like redis://127.0.0.1:6379")
	}
	rest, query, _ := strings.Cut(rest, "?")
	hosts, path, _ := strings.Cut(rest, "/")
	if strings.Contains(path+query, "@") {
		return URL{}, errors.New(
			`the URL has an "@" after a "/" or "?"; in a password, write those three as %40, %2F and %3F`)
	}
	at := strings.LastIndexByte(hosts, '@')
	for _, err := range []error{
		u.readAccount(hosts[:max(at, 0)]), u.readHosts(hosts[at+1:]), u.readPath(path), u.readOptions(query),
	} {
		if err != nil {
			return URL{}, err
		}
	}
	return u, nil
}

func (u *URL) readAccount(account string) error {
	user, password, found := strings.Cut(account, ":")
	if account != "" && !found {
		return errors.New(`the URL has no ":" before its "@"; write :PASSWORD@ or USER:PASSWORD@`)
	}
	var userErr, passwordErr error
	u.user, userErr = url.PathUnescape(user)
	if u.password, passwordErr = url.PathUnescape(password); userErr != nil || passwordErr != nil {
		return errors.New(`the URL's user or password has a "%" that starts no escape; write it as %25`)
	}
	return nil
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

func (u *URL) readHosts(hosts string) error {
	defaultPort := "6379"
	if u.topology == sentinel {
		defaultPort = "26379"
	}
	for i, addr := range strings.Split(hosts, ",") {
		host, port, err := net.SplitHostPort(addr)
		if err != nil {
			host, port, err = net.SplitHostPort(addr + ":" + defaultPort)
		}
		ip, _ := netip.ParseAddr(host)
		n, portErr := strconv.ParseUint(port, 10, 16)
		if err != nil || portErr != nil || n == 0 ||
			!plainWord.MatchString(host) && (!ip.IsValid() || ip.Zone() != "") {
			return fmt.Errorf("address %d of the URL is not HOST or HOST:PORT, with a port from 1 to 65535", i+1)
		}
		u.addrs = append(u.addrs, net.JoinHostPort(host, port))
	}
	if len(u.addrs) > 1 && u.topology == standalone {
		return fmt.Errorf("the URL has %d addresses, and redis:// takes one; use redis+sentinel:// or redis+cluster://",
			len(u.addrs))
	}
	return nil
}

func (u *URL) readPath(path string) error {
	if u.topology == sentinel {
		u.master, path, _ = strings.Cut(path, "/")
		if !plainWord.MatchString(u.master) {
			return errors.New("the URL must name the sentinels' master in letters, digits and ._-, like " +
				"redis+sentinel://a:26379,b:26379/mymaster")
		}
	}
	if path == "" {
		return nil
	}
	n, err := strconv.ParseUint(path, 10, 31)
	if err != nil {
		return errors.New("the URL's path must end in the number of a database, like /0, or be left out")
	} else if n != 0 && u.topology == cluster {
		return errors.New("a Cluster has only database 0; leave the URL's path out")
	}
	u.database = int(n)
	return nil
}

func (u *URL) readOptions(query string) error {
	options := map[string]*string{
		"sentinel_user": &u.sentinelUser, "sentinel_password": &u.sentinelPassword,
		"ca": &u.ca, "cert": &u.cert, "key": &u.key, "server_name": &u.serverName,
	}
	for i, option := range strings.FieldsFunc(query, func(r rune) bool { return r == '&' }) {
		name, escaped, _ := strings.Cut(option, "=")
		value, err := url.PathUnescape(escaped)
		if options[name] == nil || value == "" || err != nil {
			return fmt.Errorf("option %d of the URL must be NAME=VALUE, percent-encoded, and the only "+
				"one of its name; "+
				"the names are sentinel_user, sentinel_password, ca, cert, key and server_name", i+1)
		}
		*options[name], options[name] = value, nil
	}
	switch {
	case !u.tls && u.ca+u.cert+u.key+u.serverName != "":
		return errors.New("the URL has options for TLS, but its scheme asks for none; start it with rediss")
	case (u.cert == "") != (u.key == ""):
		return errors.New("the URL has one of cert and key; give both or neither")
	case u.topology != sentinel && u.sentinelUser+u.sentinelPassword != "":
		return errors.New("the URL has an account for sentinels; start it with redis+sentinel://, or leave that out")
	}
	return nil
}

// String returns the URL without its accounts and options.
func (u URL) String() string {
	s := "redis"
	if u.tls {
		s += "s"
	}
	s += string(u.topology) + "://" + strings.Join(u.addrs, ",")
	if u.master != "" {
		s += "/" + u.master
	}
	if u.database != 0 {
		s += "/" + strconv.Itoa(u.database)
	}
	return s
}

// GoString keeps the passwords out of %#v too.
func (u URL) GoString() string { return u.String() }

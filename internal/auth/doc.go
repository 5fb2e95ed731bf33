// Package auth decides who a request is from and whether they may make it, by a file
// in the format of Apache's plain_acl.yml. Start with [Parse]; then call
// [Accounts.Identify] and [Caller.Permit] for each request.
//
// # Differences from Apache
//
// Where brokers guess, or disagree with each other, this package does not follow them:
//
//   - A misspelt permission is an error. 4.x takes it for a denial, and 5.x imports it as all permissions. Both
//     take ALL, and pub in lower case, for misspellings.
//   - An unknown key, an account that is listed twice, and a name with two different permissions are errors. 4.x
//     ignores the key, and picks one of the two.
//   - A secret that looks like a number, such as 01234567, is the text as written. Apache reads the number, unless
//     it is in quotes.
//   - A directory of files is not read. Apache reads one from 4.9.3.
//   - sourceIps applies to the whole account, and a broker's applies to one policy entry. A user whose entries have
//     different addresses needs several accounts. An empty list sets no limit.
package auth

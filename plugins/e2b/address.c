#include "e2b/address.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <strings.h>

#define DIGITS "0123456789"
#define LABEL DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-"

static void url_release(CURLU **url)
{
    curl_url_cleanup(*url);
}

/* An allocated part of the URL, or NULL if it has none. */
static char *url_part(CURLU *url, CURLUPart which)
{
    char *part = NULL;

    if (curl_url_get(url, which, &part, 0) != CURLUE_OK)
        return NULL;
    char *copy = must(strdup(part));
    curl_free(part);
    return copy;
}

static bool url_has(CURLU *url, CURLUPart which)
{
    cleanup_free char *part = url_part(url, which);

    return part != NULL;
}

static bool is_loopback(const char *host)
{
    struct in_addr address;

    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return equal(host, "[::1]") || strcasecmp(host, "localhost") == 0;
}

static int judge(CURLU *url, const char *text, struct error *error)
{
    if (curl_url_set(url, CURLUPART_URL, text, 0) != CURLUE_OK)
        return fail(error, "it is not a URL; write it as https://HOST");

    cleanup_free char *scheme = must(url_part(url, CURLUPART_SCHEME));
    cleanup_free char *host = url_part(url, CURLUPART_HOST);

    if (!host || !(equal(scheme, "https") || equal(scheme, "http")))
        return fail(error, "it must start with https://");
    if (equal(scheme, "http") && !is_loopback(host))
        return fail(error, "plain HTTP is allowed only to loopback; use https://");
    if (url_has(url, CURLUPART_USER) || url_has(url, CURLUPART_PASSWORD) || strpbrk(text, "?#"))
        return fail(error, "it may not hold a user, a password, a query or a fragment");
    return 0;
}

char *address_base(const char *url, struct error *error)
{
    CLEANUP(url_release) CURLU *parsed = must(curl_url());

    if (judge(parsed, url, error) < 0)
        return NULL;

    char *base = must(url_part(parsed, CURLUPART_URL));
    for (size_t length = strlen(base); base[length - 1] == '/'; length--)
        base[length - 1] = '\0';
    return base;
}

static bool consists_of(const char *text, const char *characters, size_t longest)
{
    size_t length = strspn(text, characters);

    return length > 0 && length <= longest && text[length] == '\0';
}

bool address_is_domain(const char *text)
{
    size_t host = strspn(text, LABEL ".");

    if (host == 0 || host > 253 || text[0] == '.')
        return false;
    return text[host] == '\0' || (text[host] == ':' && consists_of(text + host + 1, DIGITS, 5));
}

bool address_is_label(const char *text)
{
    return consists_of(text, LABEL, 63 - strlen(ENVD_PORT "-"));
}

char *address_of_api(const char *domain)
{
    return format("https://api.%s", domain);
}

char *address_of_envd(const char *domain, const char *sandbox_id)
{
    /* The hosted service routes one name by header, and a resolver has that name cached. */
    if (equal(domain, HOSTED_DOMAIN))
        return format("https://sandbox.%s", domain);
    return format("https://" ENVD_PORT "-%s.%s", sandbox_id, domain);
}

/* Preloaded into servers that cannot be told where to listen, such as TensorFlow's: "any address" becomes loopback. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <sys/socket.h>

int bind(int descriptor, const struct sockaddr *address, socklen_t length) {
    int (*real_bind)(int, const struct sockaddr *, socklen_t) = dlsym(RTLD_NEXT, "bind");
    if (address->sa_family == AF_INET) {
        struct sockaddr_in own = *(const struct sockaddr_in *)address;
        if (own.sin_addr.s_addr == htonl(INADDR_ANY)) own.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        return real_bind(descriptor, (const struct sockaddr *)&own, sizeof own);
    }
    if (address->sa_family == AF_INET6) {
        struct sockaddr_in6 own = *(const struct sockaddr_in6 *)address;
        if (IN6_IS_ADDR_UNSPECIFIED(&own.sin6_addr)) inet_pton(AF_INET6, "::ffff:127.0.0.1", &own.sin6_addr);
        return real_bind(descriptor, (const struct sockaddr *)&own, sizeof own);
    }
    return real_bind(descriptor, address, length);
}

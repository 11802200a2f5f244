#define CONNECTIONS 1024
#include <balancer.p4>

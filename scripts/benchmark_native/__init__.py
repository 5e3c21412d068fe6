"""Times the native backend beside its peers. Run it with scripts/benchmark-native."""

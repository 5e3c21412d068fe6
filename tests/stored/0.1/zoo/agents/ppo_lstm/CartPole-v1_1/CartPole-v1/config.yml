n_timesteps: 100000

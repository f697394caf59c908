variant: fcos
version: 1.4.0
storage:
  files:
    - path: /etc/NetworkManager/system-connections/static.nmconnection
      mode: 0600
      contents:
        inline: |
          [connection]
          id=static
          type=ethernet

          [ethernet]
          mac-address={{.mac}}

          [ipv4]
          method=manual
          address1={{.ip}}/24,192.0.2.1
          dns=192.0.2.1
